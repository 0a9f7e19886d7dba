//! The JSON format. prometheus-client lets nothing but its own encoders read a registry, so this reads their text.

use serde_json::{Map, Value, json};

type Labels = Map<String, Value>;

/// None if `text` is not what the 0.0.4 encoder writes.
pub(crate) fn from_text(text: &str) -> Option<Value> {
    let mut metrics = Map::new();
    for block in text.strip_prefix("# HELP ").into_iter().flat_map(|rest| rest.split("\n# HELP ")) {
        let mut lines = block.split_terminator('\n');
        let (name, help) = lines.next()?.split_once(' ')?;
        let kind = lines.next()?.rsplit(' ').next()?;
        let samples = lines.map(|line| sample(line.strip_prefix(name)?)).collect::<Option<Vec<_>>>()?;
        let data = if kind == "histogram" { histograms(samples)? } else { values(samples) };

        let mut labels: Vec<&String> =
            data.iter().filter_map(|series| series["labels"].as_object()).flat_map(Map::keys).collect();
        labels.sort_unstable();
        labels.dedup();
        let mut metric = json!({ "name": name, "help": unescape(help, '\n').0, "type": kind, "labels": labels });
        metric["data"] = data.into();
        metrics.insert(name.into(), metric);
    }
    Some(metrics.into())
}

struct Sample<'a> {
    suffix: &'a str,
    labels: Labels,
    value: Value,
}

/// Reads `_suffix{label="value"} 1`.
fn sample(line: &str) -> Option<Sample<'_>> {
    let (suffix, mut rest) = line.split_at(line.find(['{', ' '])?);
    let mut labels = Labels::new();
    while let Some(pair) = rest.strip_prefix(['{', ',']) {
        let (label, quoted) = pair.split_once("=\"")?;
        let (value, after) = unescape(quoted, '"');
        labels.insert(label.into(), value.into());
        rest = after;
    }
    // JSON has no infinity and no NaN, so those stay text.
    let number = rest.rsplit(' ').next()?;
    Some(Sample { suffix, labels, value: number.parse().unwrap_or_else(|_| number.into()) })
}

/// The text up to an unescaped `end`, and what follows it.
fn unescape(text: &str, end: char) -> (String, &str) {
    let mut plain = String::new();
    let mut rest = text.chars();
    while let Some(next) = rest.next().filter(|next| *next != end) {
        plain.extend(if next == '\\' { rest.next().map(|c| if c == 'n' { '\n' } else { c }) } else { Some(next) });
    }
    (plain, rest.as_str())
}

fn values(samples: Vec<Sample<'_>>) -> Vec<Value> {
    samples.into_iter().map(|sample| json!({ "labels": sample.labels, "value": sample.value })).collect()
}

/// A histogram comes as its buckets, then its sum, then its count.
fn histograms(samples: Vec<Sample<'_>>) -> Option<Vec<Value>> {
    let (mut series, mut buckets, mut sum) = (Vec::new(), Vec::new(), Value::Null);
    for Sample { suffix, mut labels, value } in samples {
        match suffix {
            "_bucket" => buckets.push(json!({ "le": labels.remove("le")?, "count": value })),
            "_sum" => sum = value,
            _ => series
                .push(json!({ "labels": labels, "buckets": std::mem::take(&mut buckets), "sum": sum, "count": value })),
        }
    }
    Some(series)
}

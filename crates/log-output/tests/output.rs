//! What is written, and what happens when it cannot be.

use std::{
    io::{self, BufRead, BufReader, PipeReader, Read},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use layer_contract::support::seeded;
use log_output::{CONTEXT_TARGET, LogOptions, LogOutput, LogOutputBuilder, OutputMode, WhenFull};
use proptest::prelude::*;
use serde_json::{Value, json};
use tracing::{debug, error_span, info, info_span, warn};
use tracing_subscriber::layer::SubscriberExt;

/// `tracing` caches verdicts per call site for the whole process, so subscribers take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn builder(options: LogOptions) -> LogOutputBuilder {
    LogOutput::builder(options).package("shop-puppies", "1.4.2")
}

fn piped(builder: LogOutputBuilder) -> (LogOutput, PipeReader) {
    let (reader, writer) = io::pipe().unwrap();
    (builder.writer(writer).build().unwrap(), reader)
}

fn under(logs: &LogOutput, work: impl FnOnce()) {
    tracing::subscriber::with_default(tracing_subscriber::registry().with(logs.layer()), work);
}

fn text(builder: LogOutputBuilder, work: impl FnOnce(&LogOutput)) -> String {
    let (_turn, (logs, reader)) = (turn(), piped(builder));
    under(&logs, || work(&logs));
    drop(logs);
    io::read_to_string(reader).unwrap()
}

fn lines(builder: LogOutputBuilder, work: impl FnOnce(&LogOutput)) -> Vec<Value> {
    text(builder, work).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn messages(level: &str, work: impl FnOnce(&LogOutput)) -> Vec<String> {
    lines(builder(LogOptions::default().level(level)), work)
        .iter()
        .map(|line| line["msg"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_production_line_is_one_flat_object() {
    let options = LogOptions::default().base(json!({ "jedi": true }).as_object().unwrap().clone());
    let mut line = lines(builder(options), |_| {
        let error = io::Error::other("no food");
        info_span!("walk", park = "north").in_scope(|| {
            info!(count = 3, share = 0.5, nan = f64::NAN, error = &error as &dyn std::error::Error, "fed {}", "all")
        });
    })
    .remove(0);
    humantime::parse_rfc3339(line["time"].take().as_str().unwrap()).unwrap();
    assert!(line["hostname"].take().is_string());
    assert_eq!(
        line,
        json!({
            "time": null, "level": "info", "msg": "fed all", "count": 3, "share": 0.5, "nan": "NaN", "error": "no food",
            "park": "north", "target": "output", "@env": "production", "@service": "puppies", "@system": "shop",
            "version": "1.4.2", "pid": std::process::id(), "hostname": null, "jedi": true,
        })
    );
}

#[test]
fn settings_replace_the_standard_fields() {
    let base = json!({ "pid": null, "hostname": "masked" }).as_object().unwrap().clone();
    let options = LogOptions::default().env("space").service("laser").system("star").version("9").base(base);
    let line =
        lines(builder(options).request_id_field("trace"), |_| info!(reqId = "r-1", trace = 1, log.file = 2)).remove(0);
    let fields =
        ["@env", "@service", "@system", "version", "hostname", "trace", "trace_", "msg"].map(|key| line[key].clone());
    assert_eq!(json!(fields), json!(["space", "laser", "star", "9", "masked", "r-1", 1, ""]));
    assert!(line.get("pid").is_none() && line.get("reqId").is_none() && line["log.file"] == 2);

    let line =
        lines(LogOutput::builder(LogOptions::default()).package("shop", "1").mode("staging"), |_| info!("")).remove(0);
    assert_eq!(json!([line["@system"], line["@service"], line["@env"]]), json!(["shop", "shop", "staging"]));
}

#[test]
fn no_key_is_repeated() {
    let text = text(builder(LogOptions::default()), |_| {
        let _outer = info_span!("outer", a = "outer", b = "outer", c = "outer", version = "span's", message = "span's")
            .entered();
        let inner = info_span!("inner", a = "inner", b = "first", c = tracing::field::Empty).entered();
        inner.record("b", "second");
        info!(a = "event", a = "again", level = 1, level_ = 2, msg = 3, "text");
    });
    let line: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(text.matches("\":").count(), line.as_object().unwrap().len(), "{text}");
    let fields = ["a", "b", "c", "level", "level_", "level__", "msg", "msg_", "version", "version_"]
        .map(|key| line[key].clone());
    assert_eq!(json!(fields), json!(["event", "second", "outer", "info", 1, 2, "text", 3, "1.4.2", "span's"]));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn text_stays_text(given in "(?s).{0,12}[\\n\\r\"\\\\\\x1b\\x00\\x{9b}]{0,4}") {
        let emit = |_: &LogOutput| info_span!("span", in_span = given).in_scope(|| info!(shown = %given, reqId = given, "{given}"));
        let [line] = lines(builder(LogOptions::default()), emit).try_into().unwrap();
        prop_assert!(["msg", "shown", "in_span"].iter().all(|key| line[key] == given));
        let short = text(builder(LogOptions::default()).development(true), emit);
        prop_assert!(!short.strip_suffix('\n').unwrap().contains(char::is_control), "{:?}", short);
    }
}

#[test]
fn the_level_is_a_word_or_directives_and_can_change() {
    let emit = |_: &LogOutput| {
        debug!(target: "shop::db", "query");
        info!(target: "shop", "sale");
        warn!(target: "other", "odd");
    };
    assert_eq!(messages("INFO", emit), ["sale", "odd"]);
    assert_eq!(messages("warn, shop::db=debug", emit), ["query", "odd"]);
    assert_eq!(messages("shop=info", emit), ["sale"]);
    assert_eq!(messages("shop::db", emit), ["query"]);
    assert_eq!(messages("silent", emit), [""; 0]);
    let changing = |logs: &LogOutput| {
        emit(logs);
        logs.set_level("debug").unwrap();
        emit(logs);
    };
    assert_eq!(messages("warn", changing), ["odd", "query", "sale", "odd"]);
}

#[test]
fn a_context_span_passes_every_filter() {
    for level in ["warn", "app=warn"] {
        let emit = |_: &LogOutput| {
            error_span!(target: CONTEXT_TARGET, "request", reqId = "r-1").in_scope(|| warn!(target: "app", "odd"))
        };
        assert_eq!(lines(builder(LogOptions::default().level(level)), emit)[0]["reqId"], "r-1");
    }
}

#[test]
fn bad_settings_are_named() {
    let error = |options| builder(options).development(true).filter("known", |_| true).build().unwrap_err().to_string();
    for level in ["inof", "", "shop=loud", "shop[span]=info"] {
        assert!(error(LogOptions::default().level(level)).starts_with("`level`"), "{level}");
    }
    assert!(error(LogOptions::default().filter("other")).ends_with("one of [\"known\"]"));
    assert!(
        error(LogOptions::default().base([("msg".into(), 1.into())].into_iter().collect())).starts_with("`base.msg`")
    );
}

#[test]
fn the_output_mode_and_the_filter_apply_in_development_only() {
    let emit = |_: &LogOutput| {
        info!(jedi = true, reqId = "7c9e6679-7425", note = "two words", "kept");
        info!("hidden");
    };
    let only_jedi =
        |options: LogOptions| builder(options.filter("onlyJedi")).filter("onlyJedi", |line| line.contains_key("jedi"));
    assert_eq!(lines(only_jedi(LogOptions::default()), emit).len(), 2);
    assert_eq!(lines(only_jedi(LogOptions::default().output_mode(OutputMode::Json)).development(true), emit).len(), 1);
    let short = text(only_jedi(LogOptions::default()).development(true), emit);
    assert_eq!(&short["09:30:00.412".len()..], " INFO  [7c9e6679] kept jedi=true note=\"two words\"\n");
}

#[test]
fn a_line_goes_out_with_no_flush() {
    let (_turn, (logs, reader)) = (turn(), piped(builder(LogOptions::default())));
    let _batching = logs.guard();
    under(&logs, || info!("alone"));
    assert!(BufReader::new(reader).lines().next().unwrap().unwrap().contains("alone"));
}

/// About 20 MiB.
const FLOOD: usize = 2000;

fn flood(logs: &LogOutput) {
    let padding = "x".repeat(10_000);
    under(logs, || (0..FLOOD).for_each(|index| info!(index, padding)));
}

fn read_in_background(mut reader: PipeReader) -> thread::JoinHandle<Vec<Value>> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect()
    })
}

#[test]
fn past_16_mib_lines_are_dropped_counted_and_reported_on_recovery() {
    let (_turn, (logs, reader)) = (turn(), piped(builder(LogOptions::default())));
    let guard = logs.guard();
    flood(&logs);
    drop(guard);
    let dropped = logs.dropped_lines() as usize;
    assert!((300..400).contains(&dropped), "{dropped}");

    let reading = read_in_background(reader);
    drop(logs);
    let (kept, reports): (Vec<_>, Vec<_>) =
        reading.join().unwrap().into_iter().partition(|line| line["level"] == "info");
    assert_eq!((kept.len(), reports.len(), &reports[0]["dropped"]), (FLOOD - dropped, 1, &json!(dropped)));
}

#[test]
fn when_told_to_block_nothing_is_dropped() {
    let (_turn, (logs, reader)) = (turn(), piped(builder(LogOptions::default().when_full(WhenFull::Block))));
    let (guard, flooder) = (logs.guard(), logs.clone());
    let (progress, counts) = std::sync::mpsc::channel();
    let flooding = thread::spawn(move || {
        let padding = "x".repeat(10_000);
        under(&flooder, || {
            for index in 0..FLOOD {
                info!(index, padding);
                let _ = progress.send(index);
            }
        });
    });
    // The backlog is all but full before anything is read.
    counts.iter().find(|index| *index == 1630).unwrap();
    let reading = read_in_background(reader);
    flooding.join().unwrap();
    assert_eq!(logs.dropped_lines(), 0);
    drop((guard, logs));
    assert!(
        reading.join().unwrap().iter().map(|line| &line["index"]).eq(&(0..FLOOD).map(Value::from).collect::<Vec<_>>())
    );
}

#[test]
fn a_closed_output_drops_lines_and_stops_nothing() {
    let (_turn, (logs, reader)) = (turn(), piped(builder(LogOptions::default())));
    drop(reader);
    under(&logs, || (0..3).for_each(|_| info!("unheard")));
    assert_eq!(logs.dropped_lines(), 3);
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    let keys = ["level", "outputMode", "filter", "base", "env", "service", "system", "version", "whenFull"];
    layer_contract::options_are_one_serde_struct::<LogOptions>(&keys);
}

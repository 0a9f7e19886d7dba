//! How keys are spelled and compared.

pub(crate) const SEPARATORS: [char; 2] = ['.', ':'];

pub(crate) fn join(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.into() } else { format!("{parent}.{key}") }
}

/// What is left of a key without its case style and separators.
fn essence(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|letter| !matches!(letter, '_' | '-' | '.' | ':')).flat_map(char::to_lowercase)
}

/// Whether two keys differ in nothing but case style, as `MAX_CONNS` and `maxConns` do.
pub(crate) fn alike(a: &str, b: &str) -> bool {
    essence(a).eq(essence(b))
}

/// The known key that is closest to `key`, and how many edits away, case style aside.
pub(crate) fn nearest<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, usize)> {
    const MAX_COMPARED: usize = 128;
    let essence = |key| essence(key).take(MAX_COMPARED).collect::<String>();
    let given = essence(key);
    known
        .into_iter()
        .map(|known| (known, strsim::osa_distance(&given, &essence(known))))
        .min_by_key(|(_, edits)| *edits)
}

/// Whether a key that is `edits` away from `known` is most likely a slip for it.
pub(crate) fn is_slip(known: &str, edits: usize) -> bool {
    edits <= if known.len() < 8 { 1 } else { 2 }
}

/// The variable that sets `key`: `db.maxConns` gives `APP_DB__MAX_CONNS`.
pub(crate) fn variable(prefix: &str, key: &str) -> String {
    let mut name = prefix.to_owned();
    let mut follows_lower_case = false;
    for letter in key.chars() {
        match letter {
            '.' => name.push_str("__"),
            '-' => name.push('_'),
            _ => {
                name.extend((follows_lower_case && letter.is_uppercase()).then_some('_'));
                name.extend(letter.to_uppercase());
            }
        }
        follows_lower_case = letter.is_lowercase() || letter.is_numeric();
    }
    name
}

/// Whether `key` is `section` or lies within it.
pub(crate) fn is_within(key: &str, section: &str) -> bool {
    let mut segments = key.split(SEPARATORS);
    section.is_empty()
        || section.split(SEPARATORS).all(|part| segments.next().is_some_and(|segment| alike(segment, part)))
}

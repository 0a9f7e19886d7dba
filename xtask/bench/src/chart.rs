//! A bar chart as SVG.

use crate::table::time;

/// Bars of times. Those whose names start with `kit` are highlighted.
pub(crate) fn bars(title: &str, bars: &[(&str, f64)]) -> String {
    const LEFT: f64 = 190.0;
    const LONGEST: f64 = 380.0;
    let max = bars.iter().map(|(_, nanos)| *nanos).fold(0.0, f64::max);
    let rows = bars.iter().zip((50..).step_by(34)).map(|((name, nanos), top)| {
        let (width, line) = (nanos / max * LONGEST, top + 17);
        let colour = if name.starts_with("kit") { "#c2410c" } else { "#94a3b8" };
        format!(
            "<text x='{}' y='{line}' text-anchor='end'>{name}</text><rect x='{LEFT}' y='{top}' width='{width:.0}' height='24' rx='3' \
             fill='{colour}'/><text x='{:.0}' y='{line}'>{}</text>\n",
            LEFT - 10.0,
            LEFT + width + 8.0,
            time(*nanos),
        )
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='660' height='{}' font-family='sans-serif' font-size='14' fill='#1e293b'>\n\
         <rect width='100%' height='100%' rx='6' fill='#fff'/><text x='16' y='28' font-weight='bold'>{title}</text>\n{}</svg>\n",
        60 + 34 * bars.len(),
        rows.collect::<String>(),
    )
}

//! Number formatting for messages and reports.

/// A number to three significant digits, or as an integer if it has more before the decimal point.
pub fn format_significant(value: f64) -> String {
    let magnitude = value.abs();
    if magnitude == 0.0 {
        "0".to_owned()
    } else if (1e-3..1e6).contains(&magnitude) {
        format!("{value:.*}", (2.0 - magnitude.log10().floor()).max(0.0) as usize)
    } else {
        format!("{value:.2e}")
    }
}

/// [`format_significant`], or a dash for `None`.
pub fn format_significant_or_dash(value: Option<f64>) -> String {
    value.map_or("–".to_owned(), format_significant)
}

/// A fraction in percent, to one decimal, which shows 0 and 100 only when they are exact. NaN is a dash.
pub fn format_percent(fraction: f64) -> String {
    if fraction.is_nan() {
        return "–".to_owned();
    }
    let shown =
        if fraction > 0.0 && fraction < 1.0 { fraction.clamp(0.001, 0.999) } else { fraction };
    format!("{:.1}", 100.0 * shown)
}

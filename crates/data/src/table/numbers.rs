//! Numbers in cells: either decimal mark, fractions and percentages.

/// Whether `mark` in `cell` could be a thousands separator.
fn may_separate_thousands(cell: &str, mark: char) -> bool {
    let parts = cell.trim_start_matches(['-', '+']).split_once(mark);
    parts.is_some_and(|(before, after)| {
        (1..=3).contains(&before.len()) && before != "0" && after.len() == 3
    })
}

/// Whether `cell` is a number only if its comma is a decimal mark.
pub(super) fn requires_decimal_comma(cell: &str) -> bool {
    cell.contains(',')
        && !may_separate_thousands(cell, ',')
        && cell.trim_end_matches(['%', ' ']).replace(',', ".").parse::<f64>().is_ok()
}

/// Parses a number, a fraction or a percentage, with `parse_decimal` for each of its parts.
fn parse_quantity(cell: &str, parse_decimal: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    parse_decimal(cell).or_else(|| {
        let text = cell.replace('−', "-").replace('%', "/100");
        match text.split_once('/') {
            Some((numerator, denominator)) => {
                Some(parse_decimal(numerator)? / parse_decimal(denominator)?)
            }
            None => parse_decimal(&text),
        }
    })
}

/// Parses `cell`. In a table with decimal commas, a point that may separate thousands is rejected.
pub(super) fn parse_cell(cell: &str, has_decimal_comma: bool) -> Option<f64> {
    parse_quantity(cell, |text| match has_decimal_comma {
        true if may_separate_thousands(text, '.') => None,
        true => text.trim().replace(',', ".").parse().ok(),
        false => text.trim().parse().ok(),
    })
}

/// Whether `cell` is a number with either decimal mark.
pub(super) fn is_number(cell: &str) -> bool {
    parse_quantity(cell, |text| text.trim().replace(',', ".").parse().ok()).is_some()
}

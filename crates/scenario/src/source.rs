//! Reads typed values from a scenario's text, with errors that point into it.

use std::cell::Cell;
use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use toml::{Spanned, Value};
use trimtab_graph::{Expr, Formula, FormulaError, find_closest_name};
use trimtab_sim::Interval;
use trimtab_support::files::read_limited;
use trimtab_support::{Error, Location, Result};

use crate::schema::{Item, Rows};
use crate::vectors::{Component, list_to_formula};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// A longer line is not quoted in messages.
const MAX_QUOTED_LINE_BYTES: usize = 400;
/// The largest number of operations on vector entries, over all formulas.
const MAX_OPERATION_COUNT: usize = 2_000_000;

/// The names that a formula may use, with their values.
pub(crate) type Names = [(String, Formula)];
type Parser = fn(&str, &Names) -> Result<Formula, FormulaError>;

/// A scenario's text and the files that it includes. A span is a byte range in their concatenation.
pub(crate) struct Source<'a> {
    file_name: &'a str,
    pub(crate) text: &'a str,
    pub(crate) included: &'a [IncludedFile],
    /// The operations of all formulas that have been read.
    operation_count: Cell<usize>,
}

/// A file that a scenario includes.
pub(crate) struct IncludedFile {
    pub(crate) name: String,
    pub(crate) text: String,
    /// The absolute path; `None` for a built-in file.
    pub(crate) path: Option<PathBuf>,
    /// The start of this file's spans.
    pub(crate) span_offset: usize,
}

/// Reads a UTF-8 file of at most [`MAX_FILE_BYTES`].
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    String::from_utf8(read_limited(path, MAX_FILE_BYTES)?)
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

impl<'a> Source<'a> {
    pub(crate) fn new(file_name: &'a str, text: &'a str, included: &'a [IncludedFile]) -> Self {
        Self { file_name, text, included, operation_count: Cell::new(0) }
    }

    /// The file that contains `span`, and the span within that file.
    fn resolve_span(&self, span: Range<usize>) -> (Self, Range<usize>) {
        match self.included.iter().rfind(|file| file.span_offset <= span.start) {
            Some(IncludedFile { name, text, span_offset, .. }) => {
                (Self::new(name, text, &[]), span.start - span_offset..span.end - span_offset)
            }
            None => (Self::new(self.file_name, self.text, &[]), span),
        }
    }

    pub(crate) fn get_location(&self, span: Range<usize>) -> Location {
        let (Self { file_name, text, .. }, span) = self.resolve_span(span);
        let start = text.floor_char_boundary(span.start);
        let line_index = text[..start].matches('\n').count();
        // Only the span's first line is marked, with a line of context on either side.
        let length = text[start..].lines().next().map_or(0, str::len).min(span.len());
        let mut quoted_lines = text.lines().skip(line_index.saturating_sub(1)).take(3);
        let is_quotable = quoted_lines.all(|line| line.len() <= MAX_QUOTED_LINE_BYTES);
        Location {
            file_name: file_name.to_owned(),
            text: text.to_owned(),
            line: line_index + 1,
            span: is_quotable.then_some(start..start + length),
            included_by: (file_name != self.file_name).then(|| self.file_name.to_owned()),
        }
    }

    pub(crate) fn create_error(
        &self,
        span: Range<usize>,
        message: impl Into<String>,
        help: &str,
    ) -> Error {
        self.get_location(span).into_error(message.into(), help)
    }

    pub(crate) fn create_not_finite_error(&self, span: Range<usize>) -> Error {
        let help = "keep `start` away from divisions by zero and roots of negative numbers, or guard them with `max`";
        self.create_error(span, "this formula is NaN or infinite at some starts", help)
    }

    /// Converts an `error` of the TOML parser or of serde, and adds a remedy.
    pub(crate) fn convert_toml_error(&self, error: &toml::de::Error) -> Error {
        let message = error.message().replace("field", "key").replace("variant", "choice");
        let location = self.get_location(error.span().unwrap_or(0..0));
        let line = location.text.lines().nth(location.line - 1).unwrap_or_default();
        let help = if message.starts_with("unknown") {
            // The message quotes the unknown name, then the expected ones.
            let mut quoted = error.message().split('`').skip(1).step_by(2);
            let suggestion = quoted.next().and_then(|unknown| find_closest_name(unknown, quoted));
            suggestion
                .map_or("use one of those".to_owned(), |name| format!("did you mean `{name}`?"))
        } else if self.text.trim().is_empty() {
            "the file is empty; `trimtab new crane` prints a short example".to_owned()
        } else if message.starts_with("missing key") {
            "add it; `trimtab new crane` prints a short example".to_owned()
        } else if let Some(character) = line.chars().find(|c| "“”‘’\u{a0}".contains(*c)) {
            format!(
                "this line has the typeset character {character:?}; use plain quotes and spaces"
            )
        } else {
            "a scenario is TOML: put formulas in quotes, and write numbers like 0.5".to_owned()
        };
        location.into_error(message, help)
    }

    /// Reads a number, a scalar formula in `names`, or one [`Component`] of a vector formula.
    fn read_formula(&self, item: &Item, names: &Names) -> Result<Formula> {
        let Some(Component { vector, index, size }) = Component::decode(item.get_ref()) else {
            return self.parse_item(item, names, Formula::parse);
        };
        let entries =
            self.read_vector(&Spanned::new(item.span(), vector.clone()), names)?.entries();
        // A scalar applies to every component.
        if entries.len() > 1 {
            self.check_count(item.span(), "entries", entries.len(), size..=size)?;
        }
        Ok(entries[index % entries.len()].clone().into())
    }

    /// Reads a number or a scalar formula in `names`.
    pub(crate) fn read_scalar(&self, item: &Item, names: &Names) -> Result<Expr> {
        Ok(self.read_formula(item, names)?.value)
    }

    /// Reads a number, a list, or a scalar or vector formula in `names`.
    pub(crate) fn read_vector(&self, item: &Item, names: &Names) -> Result<Formula> {
        let item = Spanned::new(item.span(), list_to_formula(item.get_ref()));
        self.parse_item(&item, names, Formula::parse_vector)
    }

    fn parse_item(&self, item: &Item, names: &Names, parse: Parser) -> Result<Formula> {
        let number = match item.get_ref() {
            Value::Integer(number) => *number as f64,
            Value::Float(number) => *number,
            Value::String(text) => {
                let formula = parse(text, names)
                    .map_err(|error| self.convert_formula_error(item, text, error))?;
                return self.count_operations(item, formula);
            }
            other => {
                let message = format!("expected a single value, found this {}", other.type_str());
                return Err(self.create_error(
                    item.span(),
                    message,
                    "write a number, or a formula in quotes",
                ));
            }
        };
        if !(number as f32).is_finite() {
            let help = "every number must be finite, and under 3e38 in magnitude";
            return Err(self.create_error(item.span(), format!("{number:e} cannot be used"), help));
        }
        Ok(Expr::from(number).into())
    }

    /// Locates `error` within `item`, whose string is `formula`. If escapes make that string differ from the
    /// file's text, the whole item is marked.
    fn convert_formula_error(&self, item: &Item, formula: &str, error: FormulaError) -> Error {
        let (file, span) = self.resolve_span(item.span());
        let start = file
            .text
            .get(span)
            .and_then(|text| text.find(formula))
            .map(|offset| item.span().start + offset);
        let span =
            start.map_or(item.span(), |start| start + error.span.start..start + error.span.end);
        self.get_location(span).into_error(error.message, error.help)
    }

    /// Adds the operations of `formula` to the total, and returns it unless that exceeds [`MAX_OPERATION_COUNT`].
    pub(crate) fn count_operations(&self, item: &Item, formula: Formula) -> Result<Formula> {
        self.operation_count.set(self.operation_count.get() + formula.operation_count);
        if self.operation_count.get() > MAX_OPERATION_COUNT {
            let message =
                format!("the scenario's vectors need more than {MAX_OPERATION_COUNT} operations");
            return Err(self.create_error(item.span(), message, "use shorter vectors"));
        }
        Ok(formula)
    }

    pub(crate) fn read_condition(&self, item: &Item, names: &Names) -> Result<Expr> {
        let formula = self.read_formula(item, names)?;
        if !formula.is_condition {
            let help = "write a comparison, such as \"abs(x) < 0.1\"";
            return Err(self.create_error(
                item.span(),
                "this is a number, where a condition is needed",
                help,
            ));
        }
        Ok(formula.value)
    }

    /// Reads a formula in `constants`, and evaluates it.
    pub(crate) fn read_constant(&self, item: &Item, constants: &Names) -> Result<f64> {
        Ok(self
            .read_scalar(item, constants)?
            .as_constant()
            .expect("constant expressions are folded"))
    }

    /// Reads a number that satisfies `is_valid`. `requirement` states that condition in an error.
    pub(crate) fn read_number(
        &self,
        item: &Item,
        requirement: &str,
        is_valid: &dyn Fn(f64) -> bool,
    ) -> Result<f64> {
        let value = self.read_constant(item, &[])?;
        if !is_valid(value) {
            let help = format!("it must be {requirement}");
            return Err(self.create_error(item.span(), format!("{value} is out of range"), &help));
        }
        Ok(value)
    }

    pub(crate) fn read_positive(&self, item: &Item) -> Result<f64> {
        self.read_number(item, "greater than 0", &|value| value > 0.0)
    }

    pub(crate) fn read_non_negative(&self, item: &Item) -> Result<f64> {
        self.read_number(item, "0 or more", &|value| value >= 0.0)
    }

    /// Reads an integer in `range`.
    pub(crate) fn read_count(&self, item: &Item, range: RangeInclusive<u64>) -> Result<u64> {
        let requirement = format!("a whole number from {} to {}", range.start(), range.end());
        let is_valid =
            |value: f64| value.fract() == 0.0 && value >= 0.0 && range.contains(&(value as u64));
        Ok(self.read_number(item, &requirement, &is_valid)? as u64)
    }

    /// Reads one formula in `constants`, or a pair `[low, high]`.
    pub(crate) fn read_interval(&self, item: &Item, constants: &Names) -> Result<Interval> {
        let Value::Array(bounds) = item.get_ref() else {
            return self.read_constant(item, constants).map(Interval::point);
        };
        let [min, max] = &bounds[..] else {
            let message = format!("a range has 2 bounds, and this has {}", bounds.len());
            return Err(self.create_error(
                item.span(),
                message,
                "write [low, high], or a single number",
            ));
        };
        let read_bound = |bound: &Value| {
            self.read_constant(&Spanned::new(item.span(), bound.clone()), constants)
        };
        let range = Interval { min: read_bound(min)?, max: read_bound(max)? };
        if range.min > range.max {
            let message = "the lower bound of this range exceeds its upper bound";
            return Err(self.create_error(item.span(), message, "write [low, high]"));
        }
        Ok(range)
    }

    /// Reads a matrix in row-major order. The shape gives, for the rows and then the columns, the kind of signal
    /// that each stands for and their number.
    pub(crate) fn read_matrix<T>(
        &self,
        rows: &Rows,
        [(row_kind, row_count), (column_kind, column_count)]: [(&str, usize); 2],
        read_entry: impl Fn(&Item) -> Result<T>,
    ) -> Result<Vec<T>> {
        let subject = format!("rows, one for each {row_kind}");
        self.check_count(rows.span(), &subject, rows.get_ref().len(), row_count..=row_count)?;
        let subject = format!("columns, one for each {column_kind}");
        for row in rows.get_ref() {
            self.check_count(
                row.span(),
                &subject,
                row.get_ref().len(),
                column_count..=column_count,
            )?;
        }
        rows.get_ref().iter().flat_map(Spanned::get_ref).map(read_entry).collect()
    }

    /// The index of `key` in `names`. `kind`, such as `"state"`, describes those names in an error.
    pub(crate) fn find_index(
        &self,
        key: &Spanned<String>,
        kind: &str,
        names: &[&str],
    ) -> Result<usize> {
        let name = key.get_ref();
        names.iter().position(|candidate| candidate == name).ok_or_else(|| {
            let help = match find_closest_name(name, names.iter().copied()) {
                Some(suggestion) => format!("did you mean `{suggestion}`?"),
                None if names.is_empty() => format!("the plant declares no {kind}"),
                None => format!("use one of {:.300}", names.join(", ")),
            };
            self.create_error(key.span(), format!("there is no {kind} `{name:.40}`"), &help)
        })
    }

    /// Returns an error at `span` unless `count`, the number of `subject`, is in `range`.
    pub(crate) fn check_count(
        &self,
        span: Range<usize>,
        subject: &str,
        count: usize,
        range: RangeInclusive<usize>,
    ) -> Result<()> {
        if range.contains(&count) {
            return Ok(());
        }
        let help = match range.into_inner() {
            (min, max) if min == max => format!("there must be {min}"),
            (min, max) => format!("there must be from {min} to {max}"),
        };
        Err(self.create_error(span, format!("wrong number of {subject}: {count}"), &help))
    }
}

//! A precedence-climbing parser that builds expressions as it reads.

use std::ops::Range;

use super::tokens::{Token, tokenise};
use super::{Formula, FormulaError, find_closest_name, functions, vectors};
use crate::Expr;

type Result<T> = std::result::Result<T, FormulaError>;

const MAX_DEPTH: usize = 128;
const MAX_VECTOR_LEN: usize = 1024;
const MAX_OPERATIONS: usize = 100_000;

const NOT_PRECEDENCE: u8 = 3;
pub(crate) const COMPARISON_PRECEDENCE: u8 = 4;
/// The precedence of unary `+` and `-`.
pub(crate) const SIGN_PRECEDENCE: u8 = 7;
const POWER_PRECEDENCE: u8 = 8;

/// The precedence of a binary `operator`. A higher one binds more tightly.
pub(crate) fn get_precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "or" => 1,
        "and" => 2,
        "<" | "<=" | ">" | ">=" | "==" | "!=" => COMPARISON_PRECEDENCE,
        "+" | "-" => 5,
        "*" | "/" => 6,
        "^" => POWER_PRECEDENCE,
        _ => return None,
    })
}

/// Parses all of `text`.
pub(super) fn parse_formula(text: &str, scope: &[(String, Formula)]) -> Result<Formula> {
    let mut parser =
        Parser { tokens: tokenise(text)?, position: 0, depth: 0, operation_count: 0, scope };
    let formula = parser.parse_expression(0)?;
    match parser.next() {
        (Token::End, _) => Ok(Formula { operation_count: parser.operation_count, ..formula }),
        (Token::Operator(bracket @ (")" | "]")), span) => {
            Err(FormulaError::new(span, format!("unmatched `{bracket}`"), "remove it"))
        }
        (_, span) => Err(report_missing_operator(span)),
    }
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, Range<usize>)>,
    position: usize,
    depth: usize,
    operation_count: usize,
    scope: &'a [(String, Formula)],
}

impl<'a> Parser<'a> {
    fn peek(&self) -> (Token<'a>, Range<usize>) {
        self.tokens[self.position.min(self.tokens.len() - 1)].clone()
    }

    fn next(&mut self) -> (Token<'a>, Range<usize>) {
        let token = self.peek();
        self.position += 1;
        token
    }

    /// Consumes the next token and returns true if it is `operator`.
    fn accept(&mut self, operator: &'static str) -> bool {
        let is_match = self.peek().0 == Token::Operator(operator);
        self.position += usize::from(is_match);
        is_match
    }

    /// Parses an operand, and the following operators whose precedence is at least `min_precedence`.
    fn parse_expression(&mut self, min_precedence: u8) -> Result<Formula> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message = format!("the formula is nested more than {MAX_DEPTH} deep");
            return Err(FormulaError::new(self.peek().1, message, "give its parts names"));
        }
        let mut left = self.parse_operand()?;
        self.count_operations(&left)?;
        while let (Token::Operator("["), span) = self.peek() {
            self.position += 1;
            left = self.parse_subscript(&left, span)?;
        }
        while let (Token::Operator(operator), span) = self.peek()
            && let Some(precedence) = get_precedence(operator)
            && precedence >= min_precedence
        {
            self.position += 1;
            // `^` is right-associative, and its exponent may have a sign.
            let is_power = precedence == POWER_PRECEDENCE;
            let right =
                self.parse_expression(if is_power { SIGN_PRECEDENCE } else { precedence + 1 })?;
            check_operands(operator, precedence, [&left, &right], &span)?;
            left =
                broadcast(&[left, right], span, &|x| Ok(apply_operator(operator, &x[0], &x[1])))?;
            self.count_operations(&left)?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn count_operations(&mut self, result: &Formula) -> Result<()> {
        self.operation_count += result.tail.len();
        if self.operation_count > MAX_OPERATIONS {
            let message =
                format!("the formula's vectors come to more than {MAX_OPERATIONS} operations");
            return Err(FormulaError::new(self.peek().1, message, "use shorter vectors"));
        }
        Ok(())
    }

    fn parse_operand(&mut self) -> Result<Formula> {
        match self.next() {
            (Token::Number(value), span) => require_finite(Expr::from(value).into(), span),
            (Token::Identifier(name), span) if self.accept("(") => self.parse_call(name, span),
            (Token::Identifier(name), span) => self.resolve_name(name, span),
            (Token::Operator("-"), span) => broadcast(
                &[self.parse_expression(SIGN_PRECEDENCE)?],
                span,
                &|x| Ok((-&x[0]).into()),
            ),
            (Token::Operator("+"), _) => self.parse_expression(SIGN_PRECEDENCE),
            (Token::Operator("not"), span) => {
                let operand = self.parse_expression(NOT_PRECEDENCE)?;
                require_condition(&operand, &span)?;
                broadcast(&[operand], span, &|x| Ok(Formula::condition(x[0].not())))
            }
            (Token::Operator("("), span) => {
                let inner = self.parse_expression(0)?;
                self.expect_closing_bracket(["(", ")"], span)?;
                Ok(inner)
            }
            (Token::Operator("["), span) => self.parse_vector_literal(span),
            (_, span) => {
                Err(FormulaError::new(span, "a value is missing", "put a number or a name here"))
            }
        }
    }

    /// Parses `[a, b, …]` after its opening bracket. Nested vectors are concatenated.
    fn parse_vector_literal(&mut self, opening: Range<usize>) -> Result<Formula> {
        let items = self.parse_list(["[", "]"], &opening)?;
        let entries: Vec<_> =
            items.iter().flat_map(Formula::entries).take(MAX_VECTOR_LEN + 1).collect();
        if entries.len() > MAX_VECTOR_LEN {
            let message = format!("this vector has more than {MAX_VECTOR_LEN} entries");
            return Err(FormulaError::new(opening, message, "split it"));
        }
        Ok(Formula::from_entries(entries, false))
    }

    fn expect_closing_bracket(
        &mut self,
        [open, close]: [&str; 2],
        opening: Range<usize>,
    ) -> Result<()> {
        match self.next() {
            (Token::Operator(bracket), _) if bracket == close => Ok(()),
            (Token::End | Token::Operator(")" | "]"), _) => Err(FormulaError::new(
                opening,
                format!("`{open}` is never closed"),
                format!("add a `{close}`"),
            )),
            (_, span) => Err(report_missing_operator(span)),
        }
    }

    /// Parses comma-separated formulas and the closing bracket.
    fn parse_list(&mut self, brackets: [&str; 2], opening: &Range<usize>) -> Result<Vec<Formula>> {
        let mut formulas = vec![self.parse_expression(0)?];
        while self.accept(",") {
            formulas.push(self.parse_expression(0)?);
        }
        self.expect_closing_bracket(brackets, opening.clone()).map(|()| formulas)
    }

    /// Parses a constant 1-based index and its closing bracket, and returns that entry of `vector`.
    fn parse_subscript(&mut self, vector: &Formula, opening: Range<usize>) -> Result<Formula> {
        let subscript = self.parse_expression(0)?;
        self.expect_closing_bracket(["[", "]"], opening.clone())?;
        let index = subscript.value.as_constant();
        let index = index.filter(|index| index.fract() == 0.0 && subscript.len() == 1);
        match index
            .and_then(|index| vector.entries().get((index as usize).wrapping_sub(1)).cloned())
        {
            Some(entry) => Ok(Formula::from_entries(vec![entry], vector.is_condition)),
            None => {
                let help = format!("give a whole number from 1 to {}", vector.len());
                Err(FormulaError::new(opening, "there is no such entry", help))
            }
        }
    }

    /// Parses the arguments of the function `name` after their opening parenthesis, and applies it.
    fn parse_call(&mut self, name: &str, span: Range<usize>) -> Result<Formula> {
        let arguments = self.parse_list(["(", ")"], &span)?;
        if name == "select" {
            require_condition(&arguments[0], &span)?;
        }
        let vector_function = vectors::FUNCTIONS.iter().find(|(known, ..)| *known == name);
        let Some((_, sizes, function)) = vector_function else {
            return broadcast(&arguments, span.clone(), &|x| {
                Ok(functions::call_function(name, x, &span)?.into())
            });
        };
        let actual: Vec<_> = arguments.iter().map(Formula::len).collect();
        let expected: Vec<_> =
            sizes.iter().map(|size| if *size == 0 { actual[0] } else { *size }).collect();
        if actual != expected {
            let message = format!("`{name}` has arguments of the sizes {actual:?}");
            return Err(FormulaError::new(span, message, format!("they must be {expected:?}")));
        }
        let results = function(&arguments.iter().map(Formula::entries).collect::<Vec<_>>());
        require_finite(Formula::from_entries(results, false), span)
    }

    fn resolve_name(&self, name: &str, span: Range<usize>) -> Result<Formula> {
        if let Some((_, formula)) = self.scope.iter().find(|(known, _)| known == name) {
            return Ok(formula.clone());
        }
        if let Some(value) = functions::get_constant(name) {
            return Ok(Expr::from(value).into());
        }
        let known = self.scope.iter().map(|(known, _)| known.as_str());
        let help = match find_closest_name(name, known) {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None if self.scope.is_empty() => "only numbers can be used here".to_owned(),
            None => "declare it, or use a name that is declared".to_owned(),
        };
        Err(FormulaError::new(span, format!("unknown symbol `{name:.40}`"), help))
    }
}

/// Rejects a number under `and` or `or`, a chained comparison, and division by a constant zero.
fn check_operands(
    operator: &str,
    precedence: u8,
    [left, right]: [&Formula; 2],
    span: &Range<usize>,
) -> Result<()> {
    if precedence < NOT_PRECEDENCE {
        return require_condition(left, span).and(require_condition(right, span));
    }
    if precedence == COMPARISON_PRECEDENCE && (left.is_condition || right.is_condition) {
        let help = "join two comparisons with `and`, as in `a < b and b < c`";
        return Err(FormulaError::new(span.clone(), "comparisons cannot be chained", help));
    }
    if operator == "/" && right.entries().iter().any(|entry| entry.as_constant() == Some(0.0)) {
        return Err(FormulaError::new(span.clone(), "division by zero", "check the divisor"));
    }
    Ok(())
}

/// Applies `function` elementwise. A scalar argument is repeated for every entry of a vector.
fn broadcast(
    arguments: &[Formula],
    span: Range<usize>,
    function: &dyn Fn(&[Expr]) -> Result<Formula>,
) -> Result<Formula> {
    let len = arguments.iter().map(Formula::len).max().unwrap_or(1);
    if let Some(other_len) = arguments.iter().map(Formula::len).find(|n| ![1, len].contains(n)) {
        let message = format!("vectors of {other_len} and {len} entries do not go together");
        return Err(FormulaError::new(span, message, "give them the same size"));
    }
    let vectors: Vec<_> = arguments.iter().map(Formula::entries).collect();
    let compute_entry = |index: usize| {
        let scalars: Vec<_> = vectors.iter().map(|x| x[index % x.len()].clone()).collect();
        function(&scalars)
    };
    let results = (0..len).map(compute_entry).collect::<Result<Vec<_>>>()?;
    let is_condition = results[0].is_condition;
    let entries = results.into_iter().map(|result| result.value).collect();
    require_finite(Formula::from_entries(entries, is_condition), span)
}

fn apply_operator(operator: &str, a: &Expr, b: &Expr) -> Formula {
    let equal = || a.at_most(b).and(b.at_most(a));
    match operator {
        "or" => Formula::condition(a.or(b)),
        "and" => Formula::condition(a.and(b)),
        "<" => Formula::condition(a.less(b)),
        "<=" => Formula::condition(a.at_most(b)),
        ">" => Formula::condition(b.less(a)),
        ">=" => Formula::condition(b.at_most(a)),
        "==" => Formula::condition(equal()),
        "!=" => Formula::condition(equal().not()),
        "+" => (a + b).into(),
        "-" => (a - b).into(),
        "*" => (a * b).into(),
        "/" => (a / b).into(),
        _ => a.pow(b).into(),
    }
}

fn report_missing_operator(span: Range<usize>) -> FormulaError {
    FormulaError::new(span, "expected an operator here", "write products with `*`, as in `2*x`")
}

fn require_condition(formula: &Formula, span: &Range<usize>) -> Result<()> {
    if formula.is_condition {
        return Ok(());
    }
    let help = "compare the number with something, as in `x > 0`";
    Err(FormulaError::new(span.clone(), "this needs a condition, not a number", help))
}

/// Rejects a constant entry that is not finite in single precision.
fn require_finite(formula: Formula, span: Range<usize>) -> Result<Formula> {
    let entries = formula.entries();
    match entries.iter().filter_map(Expr::as_constant).find(|value| !(*value as f32).is_finite()) {
        Some(value) => {
            let help = "every number must be finite, and under 3e38 in size";
            Err(FormulaError::new(span, format!("this comes to {value:e}"), help))
        }
        None => Ok(formula),
    }
}

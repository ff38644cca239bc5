//! Symbolic values, for tracing a Python function into formulas.

use pyo3::prelude::*;
use trimtab_graph::{Expr, ExprMatrix, Function, PrintedFormulas, create_constants};

use crate::convert::InputError;

/// A symbolic number or condition.
#[pyclass(frozen, from_py_object, module = "trimtab._core")]
#[derive(Clone)]
pub(crate) struct Formula(trimtab_graph::Formula);

/// The name and the text of each shared subexpression.
type Definitions = Vec<(String, String)>;

fn to_expressions(formulas: Vec<Formula>) -> Vec<Expr> {
    formulas.into_iter().map(|formula| formula.0.value).collect()
}

#[pymethods]
impl Formula {
    /// The constant `value`, or else a new symbol.
    #[new]
    #[pyo3(signature = (value=None))]
    fn new(value: Option<f64>) -> Self {
        Self(value.map_or_else(Expr::symbol, Expr::from).into())
    }

    #[getter]
    fn is_condition(&self) -> bool {
        self.0.is_condition
    }

    /// Parses the formula `text`, in which `a`, `b` and `c` stand for the `arguments`.
    #[staticmethod]
    fn apply(text: &str, arguments: Vec<Self>) -> PyResult<Self> {
        let values = arguments.into_iter().map(|argument| argument.0);
        let scope: Vec<_> = ('a'..).map(String::from).zip(values).collect();
        trimtab_graph::Formula::parse(text, &scope)
            .map(Self)
            .map_err(|error| InputError::new_err(format!("cannot trace `{text}`: {error}")))
    }

    /// Returns `matrix⁻¹·right_side`. All are row-major, and have `row_count` rows.
    #[staticmethod]
    fn solve(row_count: usize, matrix: Vec<Self>, right_side: Vec<Self>) -> Vec<Self> {
        let column_count = right_side.len() / row_count;
        let right_side = ExprMatrix::new(row_count, column_count, to_expressions(right_side));
        let matrix = ExprMatrix::new(row_count, row_count, to_expressions(matrix));
        let solution = matrix.solve_gauss_jordan(&right_side);
        solution.entries().iter().map(|entry| Self(entry.clone().into())).collect()
    }

    /// Returns the values of `formulas` at each point; `None` if they have a symbol that is not in `symbols`.
    #[staticmethod]
    fn evaluate(
        formulas: Vec<Self>,
        symbols: Vec<Self>,
        points: Vec<Vec<f64>>,
    ) -> Option<Vec<Vec<f64>>> {
        let function = Function::new(to_expressions(symbols), to_expressions(formulas));
        let evaluate_at = |point: &Vec<f64>| {
            function.call(&[&create_constants(point)]).iter().map(Expr::as_constant).collect()
        };
        points.iter().map(evaluate_at).collect()
    }

    /// Returns the shared subexpressions, whose names start with `prefix`, and the text of each formula.
    #[staticmethod]
    fn print(
        formulas: Vec<Self>,
        symbols: Vec<(String, Self)>,
        prefix: &str,
    ) -> PyResult<(Definitions, Vec<String>)> {
        let formulas: Vec<_> = formulas.into_iter().map(|formula| formula.0).collect();
        let symbols: Vec<_> =
            symbols.into_iter().map(|(name, symbol)| (name, symbol.0.value)).collect();
        let printed = PrintedFormulas::new(&formulas, &symbols, prefix).ok_or_else(|| {
            InputError::new_err("a traced function keeps a value from an earlier call")
        })?;
        Ok((printed.definitions, printed.formulas))
    }
}

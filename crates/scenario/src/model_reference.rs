//! The `[ac-rl]` section, which configures every controller that tracks a reference system.

use toml::{Spanned, Value};
use trimtab_control::model_reference::{Equilibrium, GainSettings, ModelReferenceSettings, Tuner};
use trimtab_control::policies::build_lqr_formulas;
use trimtab_graph::Function;
use trimtab_linear::{Matrix, diagonal};
use trimtab_sim::Problem;
use trimtab_support::Result;

use crate::diagnostics::describe_problem_error;
use crate::plant::{list_input_names, list_state_names};
use crate::schema::{self, Item, NamedTable, Rows, ValueOrTable, read_optional};
use crate::scope::Scope;
use crate::source::Source;
use crate::task::count_steps;
use crate::vectors::format_value;

const MAX_REGRESSORS: usize = 64;
const MAX_EQUILIBRIA: usize = 16;
const MAX_GENERATIONS: u64 = 10_000;
const DEFAULT_DWELL_PERIODS: f64 = 10.0;

/// Reads the `[ac-rl]` section of `file`.
pub(crate) struct ModelReferenceReader<'a> {
    pub(crate) source: &'a Source<'a>,
    pub(crate) file: &'a schema::File,
    pub(crate) scope: &'a Scope,
    pub(crate) problem: &'a Problem,
}

impl ModelReferenceReader<'_> {
    pub(crate) fn read_settings(&self) -> Result<ModelReferenceSettings> {
        let source = self.source;
        let section = &self.file.ac_rl;
        let period = self.problem.plant.period;
        let read_or = |item: &Option<Item>, default: f64| {
            item.as_ref().map_or(Ok(default), |item| source.read_non_negative(item))
        };
        let equilibria = section.equilibria.iter().map(|entry| self.read_equilibrium(entry));
        Ok(ModelReferenceSettings {
            gains: self.read_gains()?,
            tuner: Tuner {
                order: section.tuner.unwrap_or_default(),
                projection: section.projection.unwrap_or(Tuner::default().projection),
                dead_zone: read_or(&section.dead_zone, 0.0)?,
                sigma: read_or(&section.sigma, 0.0)?,
                e_modification: read_or(&section.e_modification, 0.0)?,
            },
            regressors: read_optional(&section.regressors, |list| self.read_regressors(list))?,
            probing: read_or(&section.probing, 0.0)?,
            equilibria: equilibria.collect::<Result<_>>()?,
            dwell_steps: count_steps(
                read_or(&section.dwell, DEFAULT_DWELL_PERIODS * period)?,
                period,
            ) as u32,
            generations: read_optional(&section.generations, |item| {
                source.read_count(item, 1..=MAX_GENERATIONS)
            })?,
        })
    }

    /// The outer loop's inputs as a function of a point; `None` if the outer loop is to be trained.
    pub(crate) fn read_outer_loop(&self) -> Result<Option<Function>> {
        let Self { source, scope, problem, .. } = *self;
        let Some(entry) = &self.file.ac_rl.outer else { return Ok(None) };
        let help = "write \"trained\", \"lqr\", or a table with a formula for each input";
        match entry.get_ref() {
            ValueOrTable::Value(Value::String(name)) if name == "trained" => Ok(None),
            ValueOrTable::Value(Value::String(name)) if name == "lqr" => {
                self.require_trim()?;
                build_lqr_formulas(problem).map(Some).map_err(|error| {
                    source.create_error(entry.span(), format!("there is no LQR: {error}"), help)
                })
            }
            ValueOrTable::Value(_) => {
                Err(source.create_error(entry.span(), "this is not an outer loop", help))
            }
            ValueOrTable::Table(table) => {
                let inputs = list_input_names(&problem.plant);
                let m = inputs.len();
                let mut formulas = vec![0.0.into(); m];
                for (key, item) in table {
                    formulas[source.find_index(key, "input", &inputs)?] =
                        scope.read_input_free(source, item)?;
                }
                source.check_count(
                    entry.span(),
                    "formulas, one for each input",
                    table.len(),
                    m..=m,
                )?;
                Ok(Some(scope.point.define_function(formulas)))
            }
        }
    }

    /// Returns the reason why the plant has no trim, for a key that uses the linearisation.
    fn require_trim(&self) -> Result<()> {
        match &self.problem.trim_error {
            Some(error) => {
                Err(describe_problem_error(self.source, &self.file.plant, error, None).to_error())
            }
            None => Ok(()),
        }
    }

    /// The text of each regressor in `list`, and their values as a function of a point.
    fn read_regressors(&self, list: &Spanned<Vec<Item>>) -> Result<(Vec<String>, Function)> {
        let Self { source, scope, problem, .. } = *self;
        let items = list.get_ref();
        source.check_count(list.span(), "regressors", items.len(), 0..=MAX_REGRESSORS)?;
        let formulas = items.iter().map(|item| source.read_scalar(item, &scope.names));
        let function = scope.point.define_function(formulas.collect::<Result<_>>()?);
        let samples = problem.sample_formulas(32, |point| point.evaluate(&function));
        if let Some(index) = samples.row_iter().position(|row| !row.is_all_finite()) {
            return Err(source.create_not_finite_error(items[index].span()));
        }
        Ok((items.iter().map(|item| format_value(item.get_ref())).collect(), function))
    }

    /// Trims the plant with the state values in `entry` prescribed.
    fn read_equilibrium(&self, entry: &Spanned<NamedTable<Item>>) -> Result<Equilibrium> {
        let Self { source, file, scope, problem } = *self;
        let states = list_state_names(&problem.plant);
        source.check_count(
            entry.span(),
            "equilibria",
            file.ac_rl.equilibria.len(),
            0..=MAX_EQUILIBRIA,
        )?;
        source.check_count(entry.span(), "states", entry.get_ref().len(), 1..=states.len())?;
        let mut plant = problem.plant.clone();
        plant.states.iter_mut().for_each(|state| state.trim = None);
        plant.inputs.iter_mut().for_each(|input| input.trim = None);
        let mut named_states = Vec::new();
        for (key, item) in entry.get_ref() {
            let state = source.find_index(key, "state", &states)?;
            plant.states[state].trim = Some(source.read_constant(item, &scope.constants)?);
            named_states.push(state);
        }
        let trim = Problem::new(plant, problem.task.clone())
            .and_then(|trimmed| trimmed.trim_error.map_or(Ok(trimmed.trim), Err))
            .map_err(|error| {
                describe_problem_error(source, &file.plant, &error, Some(entry.span())).to_error()
            })?;
        Ok(Equilibrium {
            problem: Problem { trim, trim_error: None, ..problem.clone() },
            named_states,
        })
    }

    fn read_gains(&self) -> Result<GainSettings> {
        let source = self.source;
        let section = &self.file.ac_rl;
        let sampled = &self.problem.trim.sampled;
        let (n, m) = sampled.b.shape();
        let validate_gains = |gains: &GainSettings, rows: &Rows, help: &str| {
            gains
                .validate(sampled)
                .map_err(|error| source.create_error(rows.span(), error.to_string(), help))
        };
        let read_matrix = |rows: &Rows, row_kind: &str, row_count: usize| -> Result<Matrix> {
            let shape = [(row_kind, row_count), ("state", n)];
            let entries =
                source.read_matrix(rows, shape, |item| source.read_constant(item, &[]))?;
            Ok(Matrix::from_fn(row_count, n, |i, j| entries[i * n + j]))
        };
        let mut gains = GainSettings::default();
        if let Some(rows) = &section.feedback {
            self.require_trim()?;
            gains.feedback = Some(read_matrix(rows, "input", m)?);
            validate_gains(
                &gains,
                rows,
                "the convention is u = −Ke; omit the key to have it designed",
            )?;
        }
        if let Some(rows) = &section.lyapunov_weight {
            gains.lyapunov_weight = Some(match rows.get_ref().len() {
                1 => diagonal(
                    &read_matrix(rows, "state", 1)?.row(0).iter().copied().collect::<Vec<_>>(),
                ),
                _ => read_matrix(rows, "state", n)?,
            });
            validate_gains(
                &gains,
                rows,
                "a single row gives the diagonal; omit the key to have it designed",
            )?;
        }
        gains.gamma = read_optional(&section.gamma, |item| source.read_non_negative(item))?;
        gains.beta = read_optional(&section.beta, |item| source.read_positive(item))?;
        gains.mu = read_optional(&section.mu, |item| source.read_non_negative(item))?;
        Ok(gains)
    }
}

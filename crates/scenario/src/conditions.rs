//! The `[uncertainty]` and `[[case]]` sections.

use toml::Spanned;
use trimtab_sim::{Conditions, Fault, FaultTarget, Gust, Interval, Plant, Problem, UNLIMITED};
use trimtab_support::Result;

use crate::Case;
use crate::plant::{list_input_names, list_state_names};
use crate::schema::{self, Item, NamedTable, split_entry};
use crate::scope::Scope;
use crate::source::Source;

const MAX_CASES: usize = 1000;
const MAX_DELAY_PERIODS: f64 = 32.0;
const MAX_EFFECTIVENESS: f64 = 2.0;
/// The fault that a design prepares for when the scenario declares no faults, ranges or gusts.
const DEFAULT_FAULT: Fault = Fault {
    target: FaultTarget::Any(1),
    effectiveness: Interval { min: 0.5, max: 1.0 },
    time: Interval::point(0.0),
};

struct ConditionsReader<'a> {
    source: &'a Source<'a>,
    plant: &'a Plant,
    scope: &'a Scope,
}

/// Returns the declared uncertainty and the cases.
pub(crate) fn build_conditions(
    source: &Source,
    file: &schema::File,
    problem: &Problem,
    scope: &Scope,
) -> Result<(Conditions, Vec<Case>)> {
    let reader = ConditionsReader { source, plant: &problem.plant, scope };
    if let Some(name) = &file.uncertainty.name {
        let help = "to add a row to the report, start it with [[case]]";
        return Err(source.create_error(name.span(), "[uncertainty] has no name", help));
    }
    let uncertainty =
        complete_uncertainty(reader.read_conditions(&file.uncertainty)?, &problem.plant);
    let mut cases = Vec::new();
    for entry in &file.cases {
        source.check_count(entry.span(), "cases", file.cases.len(), 0..=MAX_CASES)?;
        cases.push(reader.read_case(entry, &cases)?);
    }
    if cases.is_empty() {
        cases = list_default_cases(&uncertainty, problem);
    }
    Ok((uncertainty, cases))
}

/// Widens each single number to the range from its nominal value, except a lag, a rate limit or a delay, which
/// is then known exactly. Adds [`DEFAULT_FAULT`] if nothing is uncertain.
fn complete_uncertainty(mut uncertainty: Conditions, plant: &Plant) -> Conditions {
    let extend_to_nominal = |range: &mut Interval, nominal: f64| {
        if range.is_point() {
            *range = range.including(nominal);
        }
    };
    let Conditions { ranges, faults, noise, dropout, gusts, .. } = &mut uncertainty;
    for (range, parameter) in ranges.parameters.iter_mut().zip(&plant.parameters) {
        extend_to_nominal(range, parameter.nominal);
    }
    for fault in faults.iter_mut() {
        extend_to_nominal(&mut fault.effectiveness, 1.0);
    }
    for range in
        noise.iter_mut().chain(&mut ranges.disturbance).chain(&mut ranges.bias).chain([dropout])
    {
        extend_to_nominal(range, 0.0);
    }
    if faults.is_empty()
        && ranges.entries().all(|range| range.is_point())
        && gusts.iter().all(|gust| gust.standard_deviation == 0.0)
    {
        faults.push(DEFAULT_FAULT);
    }
    uncertainty
}

/// The nominal case, then the declared ranges with each alternative set of faults.
fn list_default_cases(uncertainty: &Conditions, problem: &Problem) -> Vec<Case> {
    let mut fault_sets = uncertainty.list_fault_alternatives();
    fault_sets.resize(fault_sets.len().max(1), Vec::new());
    let is_numbered = fault_sets.len() > 1;
    let mut cases =
        vec![Case { name: "nominal".to_owned(), conditions: uncertainty.to_best_case(problem) }];
    for (faults, number) in fault_sets.into_iter().zip(1..) {
        let suffix = if is_numbered { format!(" {number}") } else { String::new() };
        let conditions = Conditions { faults, ..uncertainty.clone() };
        cases.push(Case { name: format!("declared ranges{suffix}"), conditions });
    }
    cases
}

impl ConditionsReader<'_> {
    fn read_case(
        &self,
        entry: &Spanned<schema::Conditions>,
        earlier_cases: &[Case],
    ) -> Result<Case> {
        let source = self.source;
        let Some(name) = &entry.get_ref().name else {
            return Err(source.create_error(
                entry.span(),
                "this case has no name",
                "add `name = \"…\"`",
            ));
        };
        if earlier_cases.iter().any(|case| case.name == *name.get_ref()) {
            let help = "give each case a unique name";
            return Err(source.create_error(name.span(), "another case has this name", help));
        }
        let conditions = self.read_conditions(entry.get_ref())?;
        let count_inputs = |fault: &Fault| match fault.target {
            FaultTarget::Input(_) => 1,
            FaultTarget::Any(count) => count,
        };
        let faulty_count = conditions.faults.iter().map(count_inputs).sum();
        source.check_count(
            name.span(),
            "faulty inputs",
            faulty_count,
            0..=self.plant.inputs.len(),
        )?;
        Ok(Case { name: name.to_string(), conditions })
    }

    fn read_conditions(&self, section: &schema::Conditions) -> Result<Conditions> {
        let Self { source, plant, .. } = *self;
        let mut conditions = Conditions::nominal(plant);
        let parameters: Vec<_> = plant.parameters.iter().map(|p| p.name.as_str()).collect();
        for (key, item) in &section.parameters {
            let index = source.find_index(key, "parameter", &parameters)?;
            conditions.ranges.parameters[index] =
                self.read_parameter_range(item, plant.parameters[index].nominal)?;
        }
        let states = list_state_names(plant);
        for (key, item) in &section.disturbance {
            conditions.ranges.disturbance[source.find_index(key, "state", &states)?] =
                self.read_range(item)?;
        }
        for (key, gust) in &section.gust {
            conditions.gusts[source.find_index(key, "state", &states)?] = Gust {
                standard_deviation: source.read_non_negative(&gust.size)?,
                correlation_time: source.read_positive(&gust.time)?,
            };
        }
        self.read_sensors(section, &mut conditions)?;
        self.read_actuators(section, &mut conditions)?;
        Ok(conditions)
    }

    fn read_sensors(
        &self,
        section: &schema::Conditions,
        conditions: &mut Conditions,
    ) -> Result<()> {
        let sensors = &self.plant.measurements[..self.plant.sensor_count()];
        let names: Vec<_> = sensors.iter().map(|y| y.name.as_str()).collect();
        let find_sensor = |key| self.source.find_index(key, "measurement", &names);
        for (key, item) in &section.noise {
            let help = "noise is a standard deviation: 0 or more";
            conditions.noise[find_sensor(key)?] =
                self.read_bounded_range(item, f64::INFINITY, help)?;
        }
        for (key, item) in &section.bias {
            conditions.ranges.bias[find_sensor(key)?] = self.read_range(item)?;
        }
        if let Some(item) = &section.dropout {
            let help = "dropout is the probability that a reading is lost: write 0.1 for 10%";
            conditions.dropout = self.read_bounded_range(item, 1.0, help)?;
        }
        Ok(())
    }

    fn read_actuators(
        &self,
        section: &schema::Conditions,
        conditions: &mut Conditions,
    ) -> Result<()> {
        self.read_input_ranges(&section.lag, &mut conditions.ranges.lag)?;
        self.read_input_ranges(&section.rate_limit, &mut conditions.ranges.rate_limit)?;
        if let Some(item) = &section.delay {
            let help = format!("a delay is in seconds, from 0 to {MAX_DELAY_PERIODS} periods");
            let max_delay = MAX_DELAY_PERIODS * self.plant.period * (1.0 + 1e-12);
            conditions.ranges.delay = self.read_bounded_range(item, max_delay, &help)?;
        }
        for (key, entry) in &section.effectiveness {
            let (effectiveness, table) = split_entry(entry, |table| &table.to);
            let help = "effectiveness is the fraction that remains, from 0 to 2: write 0.75 for a loss of 25%";
            conditions.faults.push(Fault {
                target: self.read_fault_target(key)?,
                effectiveness: self.read_bounded_range(&effectiveness, MAX_EFFECTIVENESS, help)?,
                time: match table.and_then(|table| table.at.as_ref()) {
                    Some(item) => {
                        self.read_bounded_range(item, f64::INFINITY, "a time is 0 or more")?
                    }
                    None => Interval::point(0.0),
                },
            });
        }
        conditions.faults.sort_by_key(|fault| fault.target);
        Ok(())
    }

    /// Reads `table`, whose keys are inputs or `all`, into `ranges`, which has an entry for each input.
    fn read_input_ranges(&self, table: &NamedTable<Item>, ranges: &mut [Interval]) -> Result<()> {
        let names = [list_input_names(self.plant), vec!["all"]].concat();
        let mut entries = Vec::new();
        for (key, item) in table {
            entries.push((self.source.find_index(key, "input", &names)?, item));
        }
        // `all` has the highest index and is applied first, so that a named input overrides it.
        entries.sort_by_key(|(index, _)| std::cmp::Reverse(*index));
        for (index, item) in entries {
            let help = "a lag is in seconds and a rate limit in units per second: 0 or more";
            let range = self.read_bounded_range(item, UNLIMITED, help)?;
            match ranges.get_mut(index) {
                Some(input_range) => *input_range = range,
                None => ranges.fill(range),
            }
        }
        Ok(())
    }

    /// Reads `key` as an input's name, `any`, or `any_N`.
    fn read_fault_target(&self, key: &Spanned<String>) -> Result<FaultTarget> {
        let input_count = self.plant.inputs.len();
        let any_names: Vec<_> = (1..=input_count)
            .map(|count| if count == 1 { "any".to_owned() } else { format!("any_{count}") })
            .collect();
        let mut names = list_input_names(self.plant);
        names.extend(any_names.iter().map(String::as_str));
        let index = self.source.find_index(key, "input", &names)?;
        Ok(if index < input_count {
            FaultTarget::Input(index)
        } else {
            FaultTarget::Any(index - input_count + 1)
        })
    }

    /// Reads a range, or a percentage of `nominal` such as `"±25%"`.
    fn read_parameter_range(&self, item: &Item, nominal: f64) -> Result<Interval> {
        let Some(text) = item.get_ref().as_str().and_then(|text| text.trim().strip_suffix('%'))
        else {
            return self.read_range(item);
        };
        let percentage = ["±", "+-", "+/-"]
            .iter()
            .find_map(|sign| text.strip_prefix(sign)?.trim().parse::<f64>().ok())
            .filter(|percentage| (0.0..=100.0).contains(percentage));
        let Some(percentage) = percentage else {
            let help = "write \"±25%\" or \"+-25%\", or [low, high]";
            return Err(self.source.create_error(
                item.span(),
                "expected a percentage of up to ±100%",
                help,
            ));
        };
        if nominal == 0.0 {
            let message = "a percentage of a nominal value of 0 is an empty range";
            return Err(self.source.create_error(item.span(), message, "write [low, high]"));
        }
        Ok(Interval::point(nominal * (1.0 - percentage / 100.0))
            .including(nominal * (1.0 + percentage / 100.0)))
    }

    fn read_range(&self, item: &Item) -> Result<Interval> {
        self.source.read_interval(item, &self.scope.constants)
    }

    /// Reads a range within `[0, max]`. `help` explains the bounds in an error.
    fn read_bounded_range(&self, item: &Item, max: f64, help: &str) -> Result<Interval> {
        let range = self.read_range(item)?;
        if range.min < 0.0 || range.max > max {
            return Err(self.source.create_error(item.span(), "this is out of range", help));
        }
        Ok(range)
    }
}

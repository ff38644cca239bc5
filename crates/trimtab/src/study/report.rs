//! `report.html`: a self-contained page about a study.

mod episode_figures;
mod figures;

use askama::Template;
use episode_figures::EpisodeFigures;
use trimtab_support::{format_significant, format_significant_or_dash};

use super::example_episode::ExampleEpisode;
use super::verdict::TARGET_SUCCESS_RATE;
use crate::controller::layout::{SCENARIO, get_controller_path};
use crate::html::page::{Figure, GREEN};
use crate::{Cell, Outcome, Results, Scenario};

/// The number of controllers that fit side by side in a table.
const CONTROLLERS_PER_TABLE: usize = 4;
/// The number of worst episodes that are listed for each controller, each from a different case.
const WORST_EPISODE_COUNT: usize = 3;

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    title: &'a str,
    /// `None` for external plants.
    scenario: Option<&'a Scenario>,
    results: &'a Results,
    /// Tables of rows of cells, with the last controller first.
    tables: Vec<Vec<Vec<&'a Cell>>>,
    sweep: Option<Figure>,
    learning: Vec<Figure>,
    episode: Option<EpisodeFigures>,
    /// Cells, each with the command that reproduces its worst episode.
    worst_episodes: Vec<(&'a Cell, String)>,
}

/// The report of a run. It cites the run's scenario and controller files.
pub(crate) fn render_run(results: &Results, example: &ExampleEpisode) -> String {
    let names = results.controllers.iter().rev();
    let worst_episodes = names.flat_map(|name| list_worst_episodes(results, name)).collect();
    Report { worst_episodes, ..Report::new(results, Some(example)) }.into_html()
}

/// The report of a study, which has an `example` episode if it ran on a scenario's equations.
pub(super) fn render_study(results: &Results, example: Option<&ExampleEpisode>) -> String {
    Report::new(results, example).into_html()
}

impl<'a> Report<'a> {
    fn new(results: &'a Results, example: Option<&'a ExampleEpisode>) -> Self {
        let scenario = example.map(|example| example.study.scenario);
        let build_table = |offset: usize| {
            let rows = results.rows();
            rows.map(|row| row.iter().rev().skip(offset).take(CONTROLLERS_PER_TABLE).collect())
                .collect()
        };
        Self {
            title: scenario.map_or(&results.scenario, |scenario| &scenario.title),
            scenario,
            results,
            tables: (0..results.controllers.len())
                .step_by(CONTROLLERS_PER_TABLE)
                .map(build_table)
                .collect(),
            sweep: figures::plot_sweep(results),
            learning: figures::plot_learning_curves(results),
            episode: example.map(|example| EpisodeFigures::new(example, results)),
            worst_episodes: Vec::new(),
        }
    }

    fn into_html(self) -> String {
        self.render().expect("rendering to a string cannot fail")
    }
}

fn list_worst_episodes<'a>(results: &'a Results, name: &'a str) -> Vec<(&'a Cell, String)> {
    let mut cells: Vec<_> = results.get_column(name).zip(1..).collect();
    cells.sort_by(|a, b| b.0.worst.compare_severity(&a.0.worst));
    let path = get_controller_path(name);
    let add_command = |(cell, case_number): (&'a Cell, u32)| {
        let command = format!(
            "trimtab fly {SCENARIO} {} --seed {} --case {case_number} --episode {}",
            path.display(),
            results.seed,
            cell.worst.episode
        );
        (cell, command)
    };
    cells.into_iter().take(WORST_EPISODE_COUNT).map(add_command).collect()
}

impl Results {
    /// The colour of the controller `name`. A policy that is not in the study, such as `reference`, is green.
    fn get_colour(&self, name: &str) -> &str {
        self.legend.iter().find(|entry| entry.name == name).map_or(GREEN, |entry| &entry.colour)
    }
}

fn describe_outcome(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Success => "succeeds",
        Outcome::Failure => "fails",
        Outcome::Timeout => "runs out of time",
        Outcome::Diverged => "diverges",
    }
}

/// The CSS class of a success rate in a table.
fn get_grade_class(cell: &Cell) -> &'static str {
    match cell.success {
        TARGET_SUCCESS_RATE.. => "good",
        0.5.. => "fair",
        0.0.. => "poor",
        _ => "",
    }
}

/// Number formatting as a method, because templates pass numbers to functions behind varying numbers of references.
trait FormatNumber {
    fn format_number(&self) -> String;
}

impl FormatNumber for f64 {
    fn format_number(&self) -> String {
        format_significant(*self)
    }
}

impl FormatNumber for Option<f64> {
    fn format_number(&self) -> String {
        format_significant_or_dash(*self)
    }
}

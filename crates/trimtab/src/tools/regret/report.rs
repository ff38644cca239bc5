//! The page of a regret study.

use std::path::Path;

use crate::html::chart::{Chart, GREY, create_line};
use crate::html::page::Figure;
use crate::html::page::{BLUE, FIGURE_SIZE, GREEN, Page, RED};
use crate::tools::regret::{Regret, Rival, Study};
use crate::{Result, format_significant, reject_input_overwrite};

fn get_colour(rival: Rival) -> &'static str {
    match rival {
        Rival::Lqr => GREY,
        Rival::HInfinity => "#cc79a7",
        Rival::BestGain => RED,
        Rival::BestResponse => GREEN,
    }
}

impl Regret {
    /// A table of the mean cost of a step, and of the regrets against the best in hindsight.
    pub fn summary(&self) -> String {
        let rivals = || self.studies.iter().take(1).flat_map(|study| study.rivals.keys().copied());
        let hindsight_rivals = || rivals().filter(|rival| *rival >= Rival::BestGain);
        let table = |title: &str, columns: Vec<String>, row: &dyn Fn(&Study) -> Vec<f64>| {
            let line = |first: String, cells: Vec<String>| {
                cells.iter().fold(format!("{first:<16}"), |line, cell| format!("{line}{cell:>15}"))
                    + "\n"
            };
            let cells = |study| row(study).into_iter().map(format_significant).collect();
            let rows =
                self.studies.iter().map(|study| line(study.disturbance.to_string(), cells(study)));
            line(title.to_owned(), columns) + &rows.collect::<String>()
        };
        let names =
            ["gpc".to_owned()].into_iter().chain(rivals().map(|rival| rival.to_string())).collect();
        let costs = table("cost of a step", names, &|study| {
            let totals =
                [study.cost].into_iter().chain(study.rivals.values().map(|score| score.cost));
            totals.map(|total| total / self.steps as f64).collect()
        });
        let regrets = hindsight_rivals().next().map(|_| {
            let row = |study: &Study| {
                hindsight_rivals().map(|rival| study.rivals[&rival].regret).collect()
            };
            format!(
                "\n{}",
                table(
                    "regret against",
                    hindsight_rivals().map(|rival| rival.to_string()).collect(),
                    &row
                )
            )
        });
        format!("{}\n\n{costs}{}", self.format_headline(), regrets.unwrap_or_default())
    }

    fn format_headline(&self) -> String {
        let design = &self.design;
        format!(
            "gpc over {} steps, with a horizon of {} and a memory of {}",
            self.steps, design.horizon, design.memory
        )
    }

    /// Writes a page with the mean cost and the regret over time, for each kind of disturbance.
    ///
    /// # Errors
    /// If `path` is one of the model's files or the log, or cannot be written.
    pub fn report(&self, path: impl AsRef<Path>) -> Result<()> {
        reject_input_overwrite([&path], &self.source_paths)?;
        let times = || self.times.iter().map(|time| *time as f64);
        let mut figures = Vec::new();
        for study in &self.studies {
            let mut costs = Chart::new();
            let mut regrets = Chart::new();
            let means = |curve: &[f64], colour| {
                create_line(times().zip(curve).map(|(t, sum)| (t, sum / t)), colour)
            };
            for (rival, score) in &study.rivals {
                costs.add_line(means(&score.curve, get_colour(*rival)));
                if *rival >= Rival::BestGain {
                    let excess =
                        study.curve.iter().zip(&score.curve).map(|(cost, best)| cost - best);
                    regrets.add_line(create_line(times().zip(excess), get_colour(*rival)));
                }
            }
            costs.add_line(means(&study.curve, BLUE));
            regrets.add_level(0.0);
            for (chart, quantity) in [(costs, "mean cost so far"), (regrets, "regret")] {
                let caption = format!("{}: {quantity}", study.disturbance);
                figures.push(Figure { caption, svg: chart.into_svg("step", FIGURE_SIZE) });
            }
        }
        let key = "gpc is blue, LQR grey and H∞ pink; in hindsight, the best gain is orange and the best response green";
        let notes = [&[key.to_owned()], &self.warnings[..], &self.notes].concat();
        Page { title: "Online control", headline: self.format_headline(), notes: &notes, figures }
            .write(path.as_ref())
    }
}

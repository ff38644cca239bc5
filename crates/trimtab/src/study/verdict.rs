//! The results in a few sentences.

use trimtab_support::{format_percent, format_significant};

use crate::controller::POLICY_NAME;
use crate::{Cell, Results};

/// A controller passes a case at this success rate.
pub(super) const TARGET_SUCCESS_RATE: f64 = 0.95;
/// The verdict mentions a cost that exceeds the bare policy's by more than this fraction.
const MIN_REPORTED_COST_INCREASE: f64 = 0.5;

impl Results {
    /// A text summary that compares the controller [`lead`](Self::lead) with the others.
    pub fn verdict(&self) -> String {
        [vec![self.format_headline()], self.list_findings()].concat().join("\n")
    }

    /// Whether any case has a success rate. An external simulator may give rewards alone.
    pub(super) fn has_success_rates(&self) -> bool {
        self.cells.iter().any(|cell| !cell.success.is_nan())
    }

    pub(super) fn format_headline(&self) -> String {
        let lead = self.lead();
        if self.has_success_rates() {
            let case_count = self.get_column(lead).filter(|cell| !cell.success.is_nan()).count();
            let percentage = 100.0 * TARGET_SUCCESS_RATE;
            let passed_count = self.count_passed_cases(lead);
            return format!(
                "{lead} succeeds at least {percentage:.0}% of the time in {passed_count} of {case_count} cases."
            );
        }
        let case_count = self.rows().count();
        let index = self.find_lead_index();
        let is_best = |row: &&[Cell]| row.iter().all(|cell| cell.reward <= row[index].reward);
        let best_count = self.rows().filter(is_best).count();
        format!("{lead} has the highest mean reward in {best_count} of {case_count} cases.")
    }

    /// The sentences under the headline.
    pub(super) fn list_findings(&self) -> Vec<String> {
        if !self.has_success_rates() {
            return vec!["The simulator defines no success: compare the rewards.".to_owned()];
        }
        let lead = self.lead();
        let others = || self.legend.iter().rev().filter(move |entry| entry.name != lead);
        let mut findings = Vec::new();
        let mut add_finding = |prefix: &str, items: Vec<String>| {
            if !items.is_empty() {
                findings.push(format!("{prefix}: {}.", items.join("; ")));
            }
        };
        let counts = others()
            .map(|other| format!("{} {}", other.name, self.count_passed_cases(&other.name)));
        add_finding("Cases in which the others do", counts.collect());
        for other in others().filter(|other| !other.is_privileged) {
            let prefix = format!("{lead} is worse than {} in", other.name);
            add_finding(&prefix, self.list_lower_success(lead, &other.name));
        }
        add_finding(
            &format!("{lead} costs much more than policy in"),
            self.list_higher_costs(lead),
        );
        let failed = self.get_column(lead).filter(|cell| cell.success < TARGET_SUCCESS_RATE);
        let failed =
            failed.map(|cell| format!("{} ({}%)", cell.case, format_percent(cell.success)));
        add_finding(&format!("{lead} falls short in"), failed.collect());
        for other in others() {
            let prefix = format!("{} is worse than the bare policy in", other.name);
            add_finding(&prefix, self.list_lower_success(&other.name, POLICY_NAME));
        }
        let diverged = self.cells.iter().filter(|cell| cell.diverged > 0);
        let diverged = diverged
            .map(|cell| format!("{} of {} in {}", cell.diverged, cell.controller, cell.case));
        add_finding("Episodes diverged, and count as failures", diverged.collect());
        if !self.has_success_condition {
            findings.push(
                "The task has no success condition, so every episode that lasts succeeds: compare the costs."
                    .to_owned(),
            );
        }
        findings
    }

    /// The cells of the controller `name`, in the order of the cases.
    pub(super) fn get_column(&self, name: &str) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(move |cell| cell.controller == name)
    }

    fn count_passed_cases(&self, name: &str) -> usize {
        self.get_column(name).filter(|cell| cell.success >= TARGET_SUCCESS_RATE).count()
    }

    /// The cases in which the success interval of `name` lies wholly below that of `other_name`.
    fn list_lower_success(&self, name: &str, other_name: &str) -> Vec<String> {
        let describe = |(cell, other): (&Cell, &Cell)| {
            let [rate, other_rate] = [cell.success, other.success].map(format_percent);
            let is_lower = cell.success_high < other.success_low;
            is_lower.then(|| format!("{} ({rate}% against {other_rate}%)", cell.case))
        };
        self.get_column(name).zip(self.get_column(other_name)).filter_map(describe).collect()
    }

    /// The cases in which `name` costs much more than the bare policy. Only cases that both pass count, because the
    /// cost says little about episodes that end early.
    fn list_higher_costs(&self, name: &str) -> Vec<String> {
        let describe = |(cell, bare): (&Cell, &Cell)| {
            let (cost, bare_cost) = cell.cost.zip(bare.cost)?;
            let is_comparable =
                self.has_cost && cell.success.min(bare.success) >= TARGET_SUCCESS_RATE;
            let is_higher = cost - bare_cost > MIN_REPORTED_COST_INCREASE * bare_cost.abs();
            let [cost, bare_cost] = [cost, bare_cost].map(format_significant);
            (is_comparable && is_higher)
                .then(|| format!("{} ({cost} against {bare_cost})", cell.case))
        };
        self.get_column(name).zip(self.get_column(POLICY_NAME)).filter_map(describe).collect()
    }
}

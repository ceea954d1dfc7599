//! The results, printed as Markdown while they come.

use std::fmt::Display;
use std::time::Duration;

#[derive(Default)]
pub(super) struct Table {
    /// Counts do not depend on the machine, so one that is over its target is a fault.
    faults: Vec<String>,
}

/// One measure. It is printed by the method that judges it.
#[must_use]
pub(super) struct Row<'a> {
    table: &'a mut Table,
    /// The measure, the floor, kubectl and Mooring.
    cells: [String; 4],
}

impl Table {
    pub(super) fn begin(&mut self, title: impl Display) {
        println!("\n| {title} | Floor | kubectl | Mooring | Target |\n|---|---|---|---|---|");
    }

    pub(super) fn row(&mut self, measure: &str, figure: impl Display) -> Row<'_> {
        Row { table: self, cells: [measure.to_owned(), String::new(), String::new(), figure.to_string()] }
    }

    pub(super) fn count(&mut self, measure: &str, count: usize, most: usize) {
        self.row(measure, count).count_within(count, most);
    }

    pub(super) fn memory(&mut self, measure: &str, bytes: u64, mebibytes: u64) {
        self.row(measure, mib(bytes)).target(format!("{mebibytes} MiB"), bytes <= mebibytes << 20);
    }

    pub(super) fn verdict(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.faults.is_empty(), "over the target: {}", self.faults.join("; "));
        Ok(())
    }
}

impl Row<'_> {
    pub(super) fn floor(mut self, figure: impl Display) -> Self {
        self.cells[1] = figure.to_string();
        self
    }

    pub(super) fn kubectl(mut self, figure: impl Display) -> Self {
        self.cells[2] = figure.to_string();
        self
    }

    pub(super) fn print(self) {
        self.target("", true);
    }

    pub(super) fn target(self, target: impl Display, met: bool) {
        println!("| {} | {target}{} |", self.cells.join(" | "), if met { "" } else { ", **missed**" });
    }

    /// Judges a time by its ratio to another.
    pub(super) fn ratio_within(mut self, took: Duration, baseline: Duration, most: f64) {
        let ratio = took.div_duration_f64(baseline);
        self.cells[3] += &format!(" ({ratio:.2}×)");
        self.target(format!("{most}×"), ratio <= most);
    }

    pub(super) fn count_within(self, count: usize, most: usize) {
        self.table.faults.extend((count > most).then(|| format!("{}: {count}", self.cells[0])));
        self.target(most, count <= most);
    }
}

pub(super) fn mib(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

pub(super) fn time(duration: Duration) -> String {
    match duration.as_millis() {
        0..100 => format!("{:.1} ms", duration.as_secs_f64() * 1000.0),
        millis @ 100..1000 => format!("{millis} ms"),
        _ => format!("{:.1} s", duration.as_secs_f64()),
    }
}

pub(super) fn median<T: Ord + Copy + Default>(values: impl IntoIterator<Item = T>) -> T {
    let mut values = Vec::from_iter(values);
    values.sort();
    values.get(values.len() / 2).copied().unwrap_or_default()
}

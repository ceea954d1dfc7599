//! All that reaches the screen goes through here, where it loses its control characters.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::bail;
use indicatif::ProgressBar;
use jiff::Timestamp;
use mooring_core::text;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const WARY: Style = AnsiColor::Yellow.on_default();

pub(crate) type Line = (Style, String);

static SPINNER: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Words for people, or JSON for programs.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn safe(text: &str) -> String {
    text::line(text, usize::MAX)
}

/// Shows what is going on until something is printed. Only a terminal gets it.
pub(crate) fn progress(what: String) {
    if let Ok(mut spinner) = SPINNER.lock() {
        let start = || {
            let spinner = ProgressBar::new_spinner();
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        };
        spinner.get_or_insert_with(start).set_message(text::line(&what, 76));
    }
}

pub(crate) fn end_progress() {
    SPINNER.lock().ok().and_then(|mut spinner| spinner.take()).iter().for_each(ProgressBar::finish_and_clear);
}

/// Prints text that is safe already.
pub(crate) fn print(text: &str) -> io::Result<()> {
    end_progress();
    anstream::stdout().lock().write_all(text.as_bytes())
}

pub(crate) fn paint(lines: impl IntoIterator<Item = Line>) -> String {
    lines.into_iter().map(|(style, line)| format!("{style}{}{style:#}\n", safe(&line))).collect()
}

pub(crate) fn say(line: impl Into<String>) -> io::Result<()> {
    print(&paint([(PLAIN, line.into())]))
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(&(text::escape_json(&serde_json::to_string_pretty(value)?) + "\n"))
}

/// Prints on standard error, each line under a label such as `note`.
pub(crate) fn aside(label: &str, message: impl Display) {
    end_progress();
    let style = if label == "error" { BAD } else { WARY }.bold();
    for line in message.to_string().lines() {
        let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", safe(line));
    }
}

/// The rows under a head whose names are apart by spaces.
pub(crate) fn table(head: &str, rows: impl IntoIterator<Item = (Style, Vec<String>)>) -> Vec<Line> {
    let head = (STRONG, head.split(' ').map(Into::into).collect());
    let rows: Vec<(_, Vec<_>)> = [head]
        .into_iter()
        .chain(rows)
        .map(|(style, cells)| (style, cells.iter().map(|cell| safe(cell)).collect()))
        .collect();
    let width = |column: usize| {
        rows.iter().filter_map(|(_, cells)| cells.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows[0].1.len()).map(width).collect();
    let line = |cells: &[String]| {
        cells
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.chars().count() + 3)))
            .collect::<String>()
    };
    rows.iter().map(|(style, cells)| (*style, line(cells).trim_end().to_owned())).collect()
}

pub(crate) fn ago(time: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(time).as_secs().max(0);
    let (size, unit) =
        [(86400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit} ago", seconds / size)
}

pub(crate) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Fails unless the person at the terminal agrees.
pub(crate) fn confirm(question: &str) -> anyhow::Result<()> {
    if !can_ask() {
        bail!("there is no terminal to ask on; add --yes to go ahead");
    }
    end_progress();
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        bail!("nothing was done");
    }
    Ok(())
}

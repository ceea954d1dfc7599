//! `mooring accept`.

use std::process::ExitCode;

use mooring_api::Mode;
use mooring_client::{Accepted, Outcome, Wish, WorkingTree, id_of};
use mooring_core::id::ObjectId;

use crate::setup::{Named, Setup};
use crate::terminal::{self, Format, GOOD, Line, STRONG, WARY, paint, print_json, say};
use crate::{DIFFERS, diff};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    named: Named,
    /// Only this object, drifted or unmanaged, as KIND/NAME or KIND/NAMESPACE/NAME
    #[arg(help_heading = None)]
    object: Option<String>,
    /// Record the fields under spec.ignore, such as images that a pipeline sets, instead of the drift
    #[arg(long, help_heading = None)]
    ignored: bool,
    /// Take in every unmanaged object in the source's namespaces, instead of the drift
    #[arg(long, help_heading = None, conflicts_with_all = ["ignored", "object"])]
    unmanaged: bool,
    /// Show the changes, and write nothing
    #[arg(long, help_heading = None)]
    dry_run: bool,
    /// How to print
    #[arg(short, long, help_heading = None, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

impl Arguments {
    pub(crate) async fn run(self, setup: &Setup) -> anyhow::Result<ExitCode> {
        let ((connection, source), (mut tree, _)) = (self.named.open(setup).await?, WorkingTree::around(".".as_ref())?);
        let wish = Wish { object: self.object, ignored: self.ignored, unmanaged: self.unmanaged };
        let all = connection.session.accept(&source, &mut tree, &wish).await?;
        if !self.dry_run {
            tree.save()?;
        }
        let has = |wanted: fn(&Outcome) -> bool| all.iter().any(|accepted| wanted(&accepted.outcome));
        match self.output {
            Format::Json => print_json(&serde_json::json!({"items": all}))?,
            Format::Text if all.is_empty() && source.spec.mode == Mode::Enforce && !wish.ignored && !wish.unmanaged => {
                say(format!(
                    "Nothing differs from Git. In Enforce mode a change is undone at once; run `mooring hold {} --for 1h` before you make it.",
                    id_of(&source)
                ))?
            }
            Format::Text if all.is_empty() => say("There is nothing to accept.")?,
            Format::Text => {
                terminal::print(&paint(all.iter().flat_map(|accepted| lines(accepted, self.dry_run))))?;
                if !self.dry_run && has(|outcome| matches!(outcome, Outcome::Written { .. })) {
                    say("Nothing is committed: look at `git status`, then commit and push.")?;
                }
            }
        }
        Ok(ExitCode::from(if has(|outcome| matches!(outcome, Outcome::Manual { .. })) { DIFFERS } else { 0 }))
    }
}

fn lines(accepted: &Accepted, dry_run: bool) -> Vec<Line> {
    let (id, verb) = (ObjectId::from(&accepted.object), if dry_run { "would be written" } else { "written" });
    let mut lines = vec![match &accepted.outcome {
        Outcome::Written { files } => (GOOD.bold(), format!("{id}: {verb} to {}", files.join(" and "))),
        Outcome::Present => return vec![(STRONG, format!("{id}: the working tree has this already"))],
        Outcome::Manual { advice } => (WARY.bold(), format!("{id}: not written: {advice}")),
    }];
    let is_in_a_file = !dry_run && matches!(accepted.outcome, Outcome::Written { .. });
    lines.extend(accepted.manifest.iter().filter(|_| !is_in_a_file).flat_map(diff::added));
    lines.extend(accepted.fields.iter().flat_map(diff::to_live));
    lines
}

//! The commands that only read: `status`, `drift`, `history` and `orphans`.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use anstyle::Style;
use futures::StreamExt;
use mooring_api::{ConditionType, GitSource, HistoryEntry, ObjectRef, RevisionResult};
use mooring_client::{Health, Member, Offer, UnownedObject, id_of};
use mooring_core::id::ObjectId;
use mooring_core::release::{name_of, short_name};
use serde_json::{Value, json};

use crate::setup::{Connection, Means, Named, Setup};
use crate::terminal::{self, BAD, FAINT, Format, Line, PLAIN, STRONG, WARY, ago, aside, paint, print_json, say, table};
use crate::{DIFFERS, diff};

#[derive(clap::Args)]
pub(crate) struct Scope {
    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    means: Means,
}

impl Scope {
    /// The connection, and the namespace to look in; empty for all.
    async fn open(&self, setup: &Setup) -> anyhow::Result<(Connection, String)> {
        let connection = setup.connect(&self.means, None).await?;
        let namespace = if self.all_namespaces { String::new() } else { connection.namespace.clone() };
        Ok((connection, namespace))
    }
}

async fn sources(connection: &Connection, namespace: &str, name: Option<&str>) -> anyhow::Result<Vec<GitSource>> {
    let Some(name) = name else {
        let found = connection.session.sources(namespace).await?;
        match namespace {
            _ if !found.is_empty() => {}
            "" => aside("note", "there are no GitSources"),
            _ => aside("note", format!("there are no GitSources in the namespace {namespace}; try -A")),
        }
        return Ok(found);
    };
    Ok(vec![connection.source(name).await?])
}

fn cells(object: &ObjectRef, more: impl IntoIterator<Item = String>) -> Vec<String> {
    [object.kind.clone(), object.namespace.clone().unwrap_or_default(), object.name.clone()]
        .into_iter()
        .chain(more)
        .collect()
}

pub(crate) async fn status(setup: &Setup, name: Option<String>, watch: bool, scope: Scope) -> anyhow::Result<ExitCode> {
    let (connection, namespace) = scope.open(setup).await?;
    let mut found: Vec<_> =
        sources(&connection, &namespace, name.as_deref()).await?.into_iter().map(Arc::new).collect();
    let only = found.first().filter(|_| name.is_some()).map(|source| id_of(source));
    let mut changes = connection
        .session
        .follow(only.as_ref().map_or(&namespace, |id| &id.namespace), only.as_ref().map(|id| &*id.name));
    let mut shown = None;
    loop {
        let (lines, json) = match found.first().filter(|_| only.is_some()) {
            Some(source) => one_source(&connection, source).await?,
            None => (overview(&found), json!({"items": Vec::from_iter(found.iter().map(|source| as_json(source)))})),
        };
        let text = if scope.output == Format::Json {
            mooring_core::text::escape_json(&format!("{json:#}\n"))
        } else {
            paint(lines)
        };
        if shown.as_ref() != Some(&text) {
            let is_live = watch && scope.output == Format::Text && std::io::stdout().is_terminal();
            terminal::end_progress();
            std::io::Write::write_all(
                &mut std::io::stdout(),
                if is_live {
                    b"\x1b[H\x1b[2J"
                } else if shown.is_some() {
                    b"\n"
                } else {
                    b""
                },
            )?;
            terminal::print(shown.insert(text))?;
        }
        match if watch { changes.next().await } else { None } {
            Some(Ok(now)) => found = now,
            Some(Err(error)) => aside("error", error),
            None => return Ok(ExitCode::SUCCESS),
        }
    }
}

fn as_json(source: &GitSource) -> Value {
    let (id, spec) = (id_of(source), &source.spec);
    json!({"namespace": id.namespace, "name": id.name, "mode": spec.mode, "suspended": spec.suspend,
           "outdated": is_outdated(source), "status": source.status})
}

/// True if status is about an earlier spec, so that its conditions say nothing of the present one.
fn is_outdated(source: &GitSource) -> bool {
    let observed =
        source.status.as_ref().map(|status| status.observed_generation).filter(|generation| *generation >= 0);
    observed.is_some() && observed != source.metadata.generation
}

const OUTDATED: &str = "The operator has not seen the latest change to the spec yet";

fn state(source: &GitSource, type_: ConditionType) -> String {
    let status = source.status.as_ref().filter(|_| !is_outdated(source));
    status.and_then(|status| status.condition(type_)).map_or("Unknown", |it| &it.status).to_owned()
}

fn overview(sources: &[Arc<GitSource>]) -> Vec<Line> {
    let row = |source: &Arc<GitSource>| {
        let (id, status) = (id_of(source), source.status.clone().unwrap_or_default());
        let [ready, drifted] = [ConditionType::Ready, ConditionType::Drifted].map(|type_| state(source, type_));
        let style = if state(source, ConditionType::Stalled) == "True" {
            BAD
        } else if ready != "True" || drifted != "False" {
            WARY
        } else {
            PLAIN
        };
        let revision = status.short_revision.unwrap_or_default();
        let summary = match status.summary {
            _ if is_outdated(source) => OUTDATED.to_owned(),
            summary => summary.unwrap_or("Not seen yet; is the operator running?".into()),
        };
        (
            style,
            vec![
                id.namespace.to_string(),
                id.name.to_string(),
                format!("{:?}", source.spec.mode),
                revision,
                ready,
                drifted,
                summary,
            ],
        )
    };
    sources
        .first()
        .map(|_| table("NAMESPACE NAME MODE REVISION READY DRIFTED STATUS", sources.iter().map(row)))
        .unwrap_or_default()
}

async fn one_source(connection: &Connection, source: &GitSource) -> anyhow::Result<(Vec<Line>, Value)> {
    let (id, status) = (id_of(source), source.status.clone().unwrap_or_default());
    let members = connection.session.members(source, connection.tree.as_ref()).await;
    let (members, gap) = members.unwrap_or_else(|error| (Vec::new(), Some(error.to_string())));
    let mut lines = vec![(STRONG, format!("GitSource {id}, in {:?} mode", source.spec.mode))];
    lines.extend(is_outdated(source).then(|| (WARY, format!("{OUTDATED}; the conditions are from before it."))));
    let synced = status.history.iter().find(|entry| Some(&entry.revision) == status.synced_revision.as_ref());
    lines.extend(synced.map(|entry| (PLAIN, describe(entry))));
    use ConditionType::*;
    let conditions =
        [Fetched, Synced, Healthy, Drifted].into_iter().filter_map(|type_| Some((type_, status.condition(type_)?)));
    let row = |(type_, it): (_, &mooring_api::Condition)| {
        let is_fine = it.status == if type_ == Drifted { "False" } else { "True" };
        (
            if is_fine { PLAIN } else { WARY },
            vec![it.type_.clone(), it.status.clone(), it.reason.clone(), it.message.clone()],
        )
    };
    lines.extend(
        [(PLAIN, String::new())].into_iter().chain(table("CONDITION STATUS REASON MESSAGE", conditions.map(row))),
    );
    let row = |member: &Member| {
        let style: Style = match member.health {
            Health::Failed | Health::Missing => BAD,
            Health::Healthy if !member.drifted => PLAIN,
            _ => WARY,
        };
        let drifted = if member.drifted { "yes" } else { "" }.to_owned();
        (
            style,
            cells(
                &member.object,
                [format!("{:?}", member.health), drifted, member.message.clone().unwrap_or_default()],
            ),
        )
    };
    lines.extend(
        [(PLAIN, String::new())]
            .into_iter()
            .chain(table("KIND NAMESPACE NAME HEALTH DRIFTED MESSAGE", members.iter().map(row))),
    );
    let hints = [
        Offer::of(source).map(|_| format!("`mooring approve {id}` shows what waits")),
        (state(source, Drifted) == "True").then(|| format!("`mooring drift {id}` shows the fields")),
    ];
    lines.extend(
        status.notes.iter().chain(&gap).chain(hints.iter().flatten()).map(|note| (FAINT, format!("note: {note}"))),
    );
    let mut json = as_json(source);
    (json["objects"], json["gaps"]) = (json!(members), json!(Vec::from_iter(gap)));
    Ok((lines, json))
}

pub(crate) fn describe(entry @ HistoryEntry { author, subject, time, .. }: &HistoryEntry) -> String {
    let by = if author.is_empty() { String::new() } else { format!("{author}, ") };
    format!("{} {subject} ({by}applied {})", short_name(&name_of(entry)), ago(time.0))
}

pub(crate) async fn drift(setup: &Setup, name: Option<String>, all: bool, scope: Scope) -> anyhow::Result<ExitCode> {
    let ((connection, namespace), mut reports) = (scope.open(setup).await?, Vec::new());
    let mut tolerated = Vec::new();
    for source in sources(&connection, &namespace, name.as_deref()).await? {
        let (session, tree) = (&connection.session, connection.tree.as_ref());
        let mut report = session.drift(&source, tree).await;
        if all {
            let (objects, gaps) = session.tolerated(&source, tree).await;
            report.gaps.extend(gaps.into_iter().filter(|gap| !report.gaps.contains(gap)).collect::<Vec<_>>());
            tolerated.push(objects);
        }
        reports.push(report);
    }
    let (has_drift, has_gaps) =
        (reports.iter().any(|it| !it.objects.is_empty()), reports.iter().any(|it| !it.gaps.is_empty()));
    if scope.output == Format::Json {
        let mut items: Vec<_> = reports.iter().map(|report| json!(report)).collect();
        items.iter_mut().zip(&tolerated).for_each(|(item, objects)| item["tolerated"] = json!(objects));
        print_json(&json!({"items": items}))?;
    } else if !has_drift && !has_gaps && !reports.is_empty() {
        say(if tolerated.iter().all(Vec::is_empty) { "Nothing differs from Git." } else { "There is no drift." })?;
    }
    for (index, report) in reports.iter().enumerate() {
        if let Some(objects @ [_, ..]) = tolerated.get(index).map(Vec::as_slice)
            && scope.output == Format::Text
        {
            let head = (STRONG.underline(), format!("Tolerated in GitSource {} (- Git, + cluster)", report.source));
            terminal::print(&paint([head].into_iter().chain(objects.iter().flat_map(diff::tolerated))))?;
        }
        if scope.output == Format::Text && !report.objects.is_empty() {
            let head = (STRONG.underline(), format!("GitSource {} (- Git, + cluster)", report.source));
            let next =
                format!("Keep it with `mooring accept {0}`, or undo it with `mooring reject {0}`.", report.source);
            terminal::print(&paint(
                [head].into_iter().chain(report.objects.iter().flat_map(diff::drifted)).chain([(FAINT, next)]),
            ))?;
        }
        report
            .gaps
            .iter()
            .for_each(|gap| aside(if has_drift { "note" } else { "error" }, format!("{}: {gap}", report.source)));
    }
    Ok(ExitCode::from(if has_drift { DIFFERS } else { has_gaps.into() }))
}

pub(crate) async fn history(setup: &Setup, named: Named, output: Format) -> anyhow::Result<ExitCode> {
    let history = named.open(setup).await?.1.status.unwrap_or_default().history;
    let row = |entry @ HistoryEntry { author, subject, time, result, approved_by, pinned_by, .. }: &HistoryEntry| {
        let note =
            |what, user: &Option<String>| user.as_ref().map(|user| format!(" ({what} by {user})")).unwrap_or_default();
        let subject = format!("{subject}{}{}", note("approved", approved_by), note("pinned", pinned_by));
        let style = if matches!(result, RevisionResult::Failed | RevisionResult::RolledBack) { BAD } else { PLAIN };
        (style, vec![short_name(&name_of(entry)), time.0.to_string(), format!("{result:?}"), author.clone(), subject])
    };
    match output {
        Format::Json => print_json(&json!({"items": history}))?,
        Format::Text => {
            terminal::print(&paint(table("REVISION APPLIED RESULT AUTHOR SUBJECT", history.iter().map(row))))?
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) async fn orphans(setup: &Setup, scope: Scope) -> anyhow::Result<ExitCode> {
    let (connection, namespace) = scope.open(setup).await?;
    let report = connection.session.orphans(&namespace, connection.tree.as_ref()).await?;
    let rows = |objects: &[UnownedObject], why: &str| {
        Vec::from_iter(objects.iter().map(|it| (PLAIN, cells(&it.object, [why.to_owned(), it.source.clone()]))))
    };
    let rows = [rows(&report.orphaned, "source is gone"), rows(&report.unmanaged, "unmanaged")].concat();
    match (scope.output, report.unmanaged.first()) {
        (Format::Json, _) => print_json(&report)?,
        _ if rows.is_empty() && namespace.is_empty() => say("There are no orphans.")?,
        _ if rows.is_empty() => say(format!(
            "There are no orphans in the namespace {namespace} or of the sources there; -A looks everywhere."
        ))?,
        (_, example) => {
            terminal::print(&paint(table("KIND NAMESPACE NAME WHY SOURCE", rows)))?;
            if let Some((source, id)) = example.map(|it| (&it.source, ObjectId::from(&it.object))) {
                let object = mooring_core::text::shell_word(&id.argument());
                aside(
                    "note",
                    format!("`mooring accept {source} {object}` takes one into Git, and `mooring reject` deletes it"),
                );
            }
        }
    }
    report.gaps.iter().for_each(|gap| aside("note", gap));
    Ok(ExitCode::SUCCESS)
}

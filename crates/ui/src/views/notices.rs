//! The banners that say what a source is waiting for or failing on, each with the action that resolves it.

use maud::{Markup, html};
use mooring_api::{Condition, ConditionType, GitSource, PlanSummary, Reason, names};
use mooring_client::{Offer, id_of};
use mooring_core::dependency::dependencies;
use mooring_core::{prune, text};

use super::parts::{Tone, button, commit, notice, object_name, plain, utc_time};
use crate::actions::Action;
use crate::app::App;
use crate::location::{Location, View};
use crate::summary::{annotation, held_until, is_waiting_or_paused, status};

/// How many objects of a pending approval the banner lists. The dialog lists all.
const OBJECTS_IN_NOTICE: usize = 5;

pub(super) fn all(app: &App, source: &GitSource) -> Markup {
    let status = status(source);
    let button = |action, label| button(app, source, (action, label), None);
    let conditions =
        [ConditionType::Fetched, ConditionType::Synced, ConditionType::Healthy].map(|type_| status.condition(type_));
    let unmet =
        conditions.into_iter().flatten().filter(|condition| condition.status == "False" && !source.spec.suspend);
    html! {
        @if source.status.as_ref().is_none_or(|status| status.conditions.is_empty()) {
            (notice(Tone::Unknown, "No operator has looked at this source yet", html! { p { "See whether one is running, and whether its selector and namespaces cover this source." } }, html! {}))
        }
        @if source.spec.suspend {
            (notice(Tone::Inactive, "Suspended", html! { p { "Nothing is fetched or applied, and drift is neither seen nor corrected." } }, button(Action::Resume, "Resume…")))
        }
        @for condition in unmet { (unmet_condition(source, condition)) }
        @if let Some(offer) = Offer::of(source) {
            @let title = if offer.plan.is_some() { "A commit waits for approval" } else { "Deletions wait for approval" };
            (notice(Tone::Warning, title, approval(&offer, OBJECTS_IN_NOTICE), button(Action::Approve, "Approve…")))
        }
        @if let Some(pinned) = annotation(source, names::PINNED) {
            (notice(Tone::Inactive, "Pinned", html! { p { "The cluster is held to " (commit(pinned)) ", and new commits are not applied." } }, button(Action::Unpin, "Follow Git again…")))
        }
        @if let Some(end) = held_until(source) {
            (notice(Tone::Inactive, "On hold", html! { p { a href=(Location::of(&id_of(source), View::Drift).href()) { "Drift" } " is reported and left until " (utc_time(end)) "." } }, button(Action::Release, "End the hold…")))
        }
        @if !status.notes.is_empty() {
            details.notes { summary { (text::count(status.notes.len(), "note")) } ul { @for note in &status.notes { li { (plain(note)) } } } }
        }
    }
}

/// The banner for a `False` condition. A pin or a pending approval gets none here, since it has its own.
fn unmet_condition(source: &GitSource, condition: &Condition) -> Markup {
    let message = html! { p { (plain(&condition.message)) } };
    if !is_waiting_or_paused(condition) {
        let title = plain(&format!("Not {}: {}", condition.type_.to_lowercase(), condition.reason));
        return notice(Tone::Bad, &title, message, html! {});
    }
    if condition.type_ != ConditionType::Synced.to_string() {
        return html! {};
    }
    match Reason::of(condition) {
        Some(Reason::DependencyNotReady) => {
            let links = html! {
                @for id in dependencies(source) { a href=(Location::of(&id, View::List).href()) { (plain(&id.name)) } }
            };
            notice(Tone::Busy, "The rollout is waiting", message, links)
        }
        Some(Reason::Progressing) if status(source).applying_revision.is_some() => {
            notice(Tone::Busy, "The rollout is in progress", message, html! {})
        }
        _ => html! {},
    }
}

/// Describes what an approval would allow, and lists up to `limit` of its objects.
pub(crate) fn approval(Offer { revision, plan, deletions, more_deletions }: &Offer, limit: usize) -> Markup {
    let more = |total: usize, listed: usize| html! { @if total > listed.min(limit) { li.faint { "and " (total - listed.min(limit)) " more" } } };
    html! {
        @if let Some(PlanSummary { author, subject, create, change, delete, hooks, objects, .. }) = plan {
            p { (commit(revision)) " " (plain(subject)) @if !author.is_empty() { span.faint { " by " (plain(author)) } } }
            p { (create) " to create, " (change) " to change, " (delete) " to delete, " (text::count(*hooks as usize, "hook")) " to run." }
            ul.changes {
                @for planned in objects.iter().take(limit) { li { span.tag { (format!("{:?}", planned.action)) } (object_name(&planned.object)) } }
                (more((create + change + delete) as usize, objects.len()))
            }
        } @else {
            ul.changes {
                @for deletion in deletions.iter().take(limit) {
                    li { span.tag { "Delete" } (object_name(&deletion.object)) span.faint { " – " (prune::explain(deletion.reason)) } }
                }
                (more(deletions.len() + more_deletions, deletions.len()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn banner(reason: &str, applying: Option<&str>) -> String {
        let synced = json!({"type": "Synced", "status": "False", "reason": reason, "message": "any text",
            "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let source = json!({"metadata": {"namespace": "shop"}, "spec": {"url": "u", "dependsOn": [{"name": "db"}]},
            "status": {"applyingRevision": applying, "conditions": [synced]}});
        let source = serde_json::from_value(source).unwrap();
        unmet_condition(&source, &status(&source).conditions[0]).into_string()
    }

    #[test]
    fn the_reason_and_the_applying_revision_decide_the_banner() {
        assert!(banner("Progressing", Some("abc")).contains("The rollout is in progress"));
        assert_eq!(banner("Progressing", None), "");
        assert!(banner("DependencyNotReady", None).contains(">db</a>"));
        assert_eq!(banner("Pinned", Some("abc")), "");
        assert!(banner("FromALaterRelease", None).contains("Not synced: FromALaterRelease"));
    }
}

//! The HTML of dialogs and toasts.

use maud::{Markup, html};
use mooring_client::{Action, Intent, Plan, Proposal, Step};
use mooring_core::id::ObjectId;

use crate::views::fields::{Sides, fields};
use crate::views::parts::{Tone, copyable, icon, object_name, plain, sentence};
use crate::views::{drift, notices};

/// How many objects a dialog shows unfolded. The rest open on a click.
const UNFOLDED: usize = 50;

pub(super) struct Dialog {
    pub(super) title: String,
    pub(super) body: Markup,
    /// True if it takes the place of a question whose answer no longer fits.
    pub(super) has_changed: bool,
}

impl Dialog {
    pub(super) fn telling(self) -> Markup {
        self.with_buttons(html! { button autofocus { "Close" } })
    }

    /// The Cancel button has the focus, so that an accidental Enter does nothing.
    pub(super) fn asking(self, ticket: u64, verb: &str, is_destructive: bool) -> Markup {
        self.with_buttons(html! {
            button autofocus { "Cancel" }
            button.primary.danger[is_destructive] name="ticket" value=(ticket) { (verb) }
        })
    }

    fn with_buttons(self, buttons: Markup) -> Markup {
        html! {
            form method="dialog" {
                h2 #question { (plain(&self.title)) }
                div.body tabindex="0" {
                    @if self.has_changed { (warning("This has changed meanwhile, so nothing was done. It is now as follows.")) }
                    (self.body)
                }
                div.actions { (buttons) }
            }
        }
    }
}

pub(super) fn toast(tone: Tone, message: &str) -> Markup {
    html! { p { (icon(tone)) (plain(message)) } }
}

fn warning(text: &str) -> Markup {
    html! { p.cause { (icon(Tone::Warning)) strong { (plain(text)) } } }
}

/// One object of a dialog. `index` is its place among them.
pub(super) fn card(index: usize, head: Markup, body: Markup) -> Markup {
    html! { details.card open[index < UNFOLDED] { summary { (head) } (body) } }
}

pub(super) fn manifest(object: &serde_json::Value) -> Markup {
    html! { pre { @for line in mooring_render::to_yaml(object).lines() { ins { (plain(line)) } } } }
}

pub(super) fn proposal(proposal: &Proposal) -> Markup {
    html! {
        @if let Some(staleness) = &proposal.staleness { (warning(&format!("{}, so nothing happens for now.", staleness.title))) }
        @for text in &proposal.warnings { (warning(text)) }
        @for effect in &proposal.effects { p { (plain(effect)) } }
        @for gap in &proposal.gaps { p.cause.faint { (icon(Tone::Unknown)) (sentence(gap)) } }
        @if matches!(proposal.intent(), Intent::Hold(..)) {
            label { "For " select name="minutes" {
                @for (minutes, words) in [(15, "15 minutes"), (60, "1 hour"), (240, "4 hours"), (1440, "24 hours")] {
                    option value=(minutes) selected[minutes == 60] { (words) }
                }
            } }
        }
        @for (index, edit) in proposal.reverted.iter().enumerate() { (card(index, object_name(&edit.object), drift::difference(edit))) }
        (notices::deletions(&proposal.deletions, 0))
        @match (&proposal.plan, &proposal.summary) {
            (Some(full), _) => (plan(full)),
            (None, Some(summary)) => (notices::planned(summary, usize::MAX)),
            (None, None) => {}
        }
        @if let Some(revert) = &proposal.revert { p { "To bring Git to the same state:" } (copyable(revert)) }
    }
}

fn plan(plan: &Plan) -> Markup {
    html! {
        p { strong { (plan.summary()) } }
        @for error in &plan.errors { p.cause { (icon(Tone::Bad)) (plain(error)) } }
        @for (index, one) in plan.changes.iter().enumerate() { (step(index, one)) }
        @for note in &plan.notes { p.faint { (sentence(note)) } }
    }
}

fn step(index: usize, step: &Step) -> Markup {
    let is_loss = matches!(step.action, Action::Delete | Action::Replace);
    let head = html! { span.tag.loss[is_loss] { (format!("{:?}", step.action)) } " " (object_name(&step.object)) };
    let body = html! {
        @for remark in step.note.iter().chain(&step.warnings) { p.faint { (sentence(remark)) } }
        @if let Some(old) = &step.renamed_from {
            p.faint { "It looks like a rename of " (plain(&ObjectId::from(old).to_string())) ". Nothing of that object carries over." }
        }
        (fields(&step.fields, Sides::Planned))
        @if let Some(object) = &step.manifest { (manifest(object)) }
    };
    card(index, head, body)
}

//! The revisions that one source has rendered.

use std::rc::Rc;

use mooring_api::{GitSource, GitSourceStatus};
use mooring_core::id::Revision;
use mooring_core::moves::{self, Claims, Reading};
use mooring_core::select::{self, Latest, RevisionChoice, Selection};

use crate::repo::{Render, commit_of, revision};
use crate::world::{Declaration, Who, World, is_terminating, observes};

#[derive(Default)]
pub struct Renders {
    latest: Option<Rc<Render>>,
    broken: Option<Revision>,
    has_polled: bool,
    has_poll_failed: bool,
    has_new_render: bool,
    target: Option<Rc<Render>>,
    is_target_unusable: bool,
    is_pin_unpolled: bool,
    enforced: Vec<Rc<Render>>,
    /// The commits in status, until they have been rendered again after a restart.
    to_recover: Vec<usize>,
}

fn is_same(one: Option<&Rc<Render>>, other: Option<&Rc<Render>>) -> bool {
    one.map(|it| (&it.revision, &it.digest)) == other.map(|it| (&it.revision, &it.digest))
}

impl Renders {
    pub fn new(source: &GitSource, status: &GitSourceStatus) -> Self {
        let revisions = [select::applied_revision(status), status.applying_revision.as_deref()];
        let to_recover = revisions.into_iter().flatten().filter(|_| !observes(source)).map(commit_of).collect();
        Self { to_recover, ..Self::default() }
    }

    pub fn latest(&self) -> Latest<'_> {
        match (&self.latest, &self.broken) {
            (_, Some(_)) => Latest::Broken,
            (Some(latest), None) => Latest::Rendered(latest.rendered()),
            (None, None) => Latest::Unknown,
        }
    }

    pub fn latest_render(&self) -> Option<&Rc<Render>> {
        self.latest.as_ref()
    }

    pub fn target(&self) -> Option<&Rc<Render>> {
        self.target.as_ref()
    }

    pub fn unpolled_pin(&self) -> Option<&Revision> {
        self.target.as_ref().filter(|_| self.is_pin_unpolled).map(|target| &target.revision)
    }

    pub fn is_target_unusable(&self) -> bool {
        self.is_target_unusable
    }

    pub fn is_recovering(&self) -> bool {
        !self.to_recover.is_empty()
    }

    /// Whether the last poll succeeded, if there has been one.
    pub fn is_fetched(&self) -> Option<bool> {
        self.has_polled.then_some(!self.has_poll_failed)
    }

    /// Returns where the ref points, if that could be found out.
    pub fn poll(&mut self, who: Who, world: &mut World) -> Option<Revision> {
        self.has_polled = true;
        self.has_poll_failed = world.offline.contains(&who);
        if self.has_poll_failed {
            return None;
        }
        self.is_pin_unpolled = false;
        world.cached = world.commits.len();
        let head = revision(world.head());
        if self.latest.as_ref().map(|latest| &latest.revision).or(self.broken.as_ref()) != Some(&head) {
            self.latest = world.render(&world.sources[&who], world.head());
            self.broken = self.latest.is_none().then(|| head.clone());
            self.has_new_render = self.latest.is_some();
        }
        Some(head)
    }

    pub fn take_has_new_render(&mut self) -> bool {
        std::mem::take(&mut self.has_new_render)
    }

    /// The path or a variable has changed.
    pub fn outdate(&mut self) {
        *self = Self { enforced: std::mem::take(&mut self.enforced), ..Self::default() };
    }

    pub fn end_recovery(&mut self) {
        self.to_recover.clear();
    }

    /// Returns the renders of the commits in status, once they can be had.
    pub fn recover(&mut self, who: Who, world: &World) -> &[Rc<Render>] {
        if !self.is_recovering() || !self.to_recover.iter().all(|commit| world.can_read(who, *commit)) {
            return &[];
        }
        let source = &world.sources[&who];
        self.enforced = self.to_recover.drain(..).filter_map(|commit| world.render(source, commit)).collect();
        &self.enforced
    }

    /// Returns true if the target is another now.
    pub fn set_target(&mut self, choice: &RevisionChoice, status: &GitSourceStatus, who: Who, world: &World) -> bool {
        let next = match choice.other_revision().map(commit_of) {
            None => self.latest.clone().filter(|_| *choice == RevisionChoice::Latest),
            Some(commit) => {
                let known = self.target.clone().filter(|target| commit_of(target.revision.as_str()) == commit);
                known.or_else(|| world.render(&world.sources[&who], commit).filter(|_| world.can_read(who, commit)))
            }
        };
        self.is_target_unusable = next.is_none() && choice.goes_back();
        let source = &world.sources[&who];
        let next =
            next.filter(|render| select::withheld(source, status, choice, render.rendered(), world.key).is_none());
        let is_other = !is_same(std::mem::replace(&mut self.target, next).as_ref(), self.target.as_ref());
        if is_other {
            self.is_pin_unpolled = matches!(choice, RevisionChoice::Pinned(_));
        }
        is_other
    }

    /// Keeps the target, and the renders that `is_used` accepts.
    pub fn enforce_target(&mut self, is_used: impl Fn(&Rc<Render>) -> bool) {
        self.enforced.retain(|render| !is_same(Some(render), self.target.as_ref()) && is_used(render));
        self.enforced.extend(self.target.clone());
    }

    pub fn declaration(&self, source: &GitSource, selection: &Selection) -> Declaration {
        let applied: Vec<_> = self.enforced.iter().chain(&self.target).cloned().collect();
        let all: Vec<_> = applied.iter().chain(&self.latest).cloned().collect();
        let is_recovering = self.is_recovering();
        let renders = moves::Renders { latest: self.latest.as_ref(), applied: &applied, all: &all, is_recovering };
        let reading = match (&self.broken, &self.latest) {
            _ if source.spec.suspend || self.has_poll_failed => Reading::Unable(None),
            (Some(revision), _) => Reading::Unable(Some(revision.clone())),
            (None, Some(latest)) => Reading::Rendered(latest.revision.clone()),
            (None, None) => Reading::Pending,
        };
        let declared = Claims::of(selection, is_terminating(source)).pick(renders);
        Declaration { generation: source.metadata.generation, reading, declared }
    }
}

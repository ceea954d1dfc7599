//! One source of a chart that prints its release number, through random histories of commits, chart versions, values,
//! failures, pins and restarts. Every render is made from status alone, as after a restart.

use fastrand::Rng;
use jiff::Timestamp;
use mooring_api::{Approval, ChartVersion, GitSource, Release, Renderer, names};
use mooring_core::approval;
use mooring_core::history::Signs;
use mooring_core::id::Revision;
use mooring_core::marks::Key;
use mooring_core::record::{Begin, Finish, Record};
use mooring_core::release::{Past, name_of};
use mooring_core::select::{self, Latest, Rendered, RevisionChoice, Selector};
use serde_json::json;

use crate::repo::{commit_of, revision};

/// What the objects are made from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Content {
    commit: usize,
    version: u8,
    values: u8,
}

struct Render {
    content: Content,
    revision: Revision,
    release: Release,
    digest: String,
}

impl Render {
    fn rendered(&self) -> Rendered<'_> {
        Rendered { revision: &self.revision, digest: &self.digest, release: Some(&self.release) }
    }

    /// As the engine does it: as each release on record, and then as the next.
    fn of(content: Content, past: &Past, key: &Key) -> Self {
        let chart =
            ChartVersion { name: "web".into(), version: format!("{}.0.0", content.version), digest: String::new() };
        let attempt = |mut release: Release| {
            release.chart = Some(chart.clone());
            let digest = key.render_digest([&key.manifest_digest(format!("{content:?} {release:?}").as_bytes())]);
            Self { content, revision: revision(content.commit), release, digest }
        };
        let candidates = past.candidates(&revision(content.commit), Some(&chart));
        let mut attempts =
            candidates.into_iter().map(|recorded| (recorded, attempt(recorded.release.clone().unwrap())));
        attempts
            .find(|(recorded, it)| recorded.is(it.rendered(), key))
            .map_or_else(|| attempt(past.next(None)), |it| it.1)
    }
}

struct History {
    source: GitSource,
    record: Record,
    key: Key,
    wanted: Content,
    /// Each release that was begun, with its number.
    begun: Vec<(Content, u32)>,
}

impl History {
    fn annotate(&mut self, name: &str, value: Option<String>) {
        let all = self.source.metadata.annotations.get_or_insert_default();
        all.remove(name);
        all.extend(value.map(|value| (name.to_owned(), value)));
    }

    fn latest(&self) -> Render {
        Render::of(self.wanted, &Past::of(self.record.status()), &self.key)
    }

    /// The render that the source would apply now, and why.
    fn choose(&self) -> Option<(Render, RevisionChoice)> {
        let (status, latest, mut selector) = (self.record.status(), self.latest(), Selector::default());
        let facts = select::Facts {
            source: &self.source,
            status,
            latest: Latest::Rendered(latest.rendered()),
            has_new_render: true,
            attempt_failed: false,
            key: &self.key,
            now: Timestamp::UNIX_EPOCH,
        };
        selector.select(facts, |_| None);
        let (choice, past) = (selector.selection().choice.clone(), Past::of(status));
        let render = match choice.other_revision() {
            None => Some(latest).filter(|_| choice == RevisionChoice::Latest)?,
            Some(name) => {
                let recorded = past.find(name)?;
                let version = recorded.release.as_ref()?.chart.as_ref()?.version.split('.').next()?.parse().ok()?;
                Render::of(
                    Content { commit: commit_of(recorded.revision.as_str()), version, ..self.wanted },
                    &past,
                    &self.key,
                )
            }
        };
        select::withheld(&self.source, status, &choice, render.rendered(), &self.key)
            .is_none()
            .then_some((render, choice))
    }

    /// Applies what is chosen. Returns false if there is nothing to do.
    fn reconcile(&mut self, fails: bool) -> Result<bool, String> {
        let Some((render, choice)) = self.choose() else { return Ok(false) };
        let status = self.record.status();
        if select::is_last_begun(status, &render.digest) {
            return Ok(false);
        }
        let (content, number) = (render.content, render.release.number.unwrap());
        let highest = self.begun.iter().map(|(_, number)| *number).max().unwrap_or(0);
        let running = self.begun.last().map(|(content, _)| *content);
        let is_approved = approval::is_used(&self.source, status, render.rendered());
        let needs_approval = match self.source.spec.approval {
            Approval::Manual => running.is_none_or(|it| (it.commit, it.version) != (content.commit, content.version)),
            gate => gate == Approval::Strict,
        };
        if !self.begun.contains(&(content, number)) && number != highest + 1 {
            return Err(format!("{content:?} has the number {number} after {highest}"));
        } else if running == Some(content) {
            return Err(format!("{content:?} is applied again, though nothing has changed"));
        } else if choice == RevisionChoice::Latest && needs_approval && !is_approved {
            return Err(format!("{content:?} is applied without approval"));
        }
        self.begun.push((content, number));
        self.annotate(names::APPROVED, None);
        let begin = Begin {
            render: render.rendered(),
            choice: &choice,
            credit: Default::default(),
            hooks: None,
            staying: 1,
            leaving: 0,
        };
        self.record.begin(begin, Timestamp::UNIX_EPOCH, &self.key);
        self.record.finish(
            Finish { render: render.rendered(), renderer: Renderer::Helm, objects: 1 },
            &choice,
            [].iter(),
        );
        if self.record.assess(Signs { applied: true, ailing: fails, failed: fails, ..Signs::default() }) {
            self.record.roll_back(&self.source, "it failed");
        }
        Ok(true)
    }

    fn event(&mut self, rng: &mut Rng) -> String {
        match rng.u8(..8) {
            0 => self.wanted.commit += 1,
            1 | 2 => self.wanted.version += 1,
            3 => self.wanted.values = rng.u8(..3),
            4 => {
                let row = rng.choice(&self.record.status().history).filter(|_| rng.bool()).map(name_of);
                self.annotate(names::PINNED, row);
            }
            _ => self.annotate(names::APPROVED, approval::id(&self.source, self.latest().rendered())),
        }
        format!("{:?} {:?}", self.wanted, self.source.metadata.annotations)
    }
}

#[test]
fn numbers_rise_with_each_change_alone_and_chart_versions_wait_for_approval() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let spec = json!({"url": "u", "approval": rng.choice(["Automatic", "Manual", "Strict"]), "rollbackOnFailure": rng.bool()});
        let source = GitSource::new("web", serde_json::from_value(spec.clone()).unwrap());
        let record = Record::new(Default::default(), None);
        let mut history =
            History { source, record, key: Key::new(b"model"), wanted: Content::default(), begun: Vec::new() };
        let mut log = vec![spec.to_string()];
        for _ in 0..12 {
            log.push(history.event(&mut rng));
            // One round applies the change, one may go back from it, and then all has to be at rest.
            let rounds = [rng.u8(..4) == 0, false, false].map(|fails| history.reconcile(fails));
            log.push(format!("  {rounds:?} {:?}", history.begun.last()));
            assert!(rounds.iter().all(Result::is_ok) && rounds[2] == Ok(false), "{}\nseed {seed}", log.join("\n"));
        }
    }
}

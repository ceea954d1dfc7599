//! One render from start to end, and what its parts share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mooring_api::Renderer;
use mooring_core::mask::Mask;

use crate::choose::{choose, locate};
use crate::collect::{Collector, Rendered};
use crate::error::{Diagnostic, Failure, RenderError};
use crate::job::{Capabilities, Job};
use crate::tree::{Tree, parent};
use crate::{helm, jsonnet, kustomize, limits, plain, sops};

/// Renders. Where Helm has a part, that is done twice, to find the values that it makes up.
pub fn render(job: Job) -> Result<Rendered, RenderError> {
    let run = Run {
        job,
        mask: RefCell::new(job.supplies.mask.clone()),
        capabilities: RefCell::default(),
        tells_time: Cell::new(false),
        repositories: Memo::default(),
        files: Memo::default(),
    };
    let result = run.twice(choose(job.tree, job.options)?);
    let mask = run.mask.into_inner().with(&job.outside.looked_up());
    match result {
        Ok(rendered) => Ok(Rendered { mask, ..rendered }),
        Err(RenderError(errors)) => Err(RenderError(errors.into_iter().map(|error| error.masked(&mask)).collect())),
    }
}

/// What was fetched, by name, so that the second render sees the same.
type Memo<T> = RefCell<HashMap<String, Rc<T>>>;

pub(crate) struct Run<'a> {
    pub(crate) job: Job<'a>,
    /// The secret values met so far.
    pub(crate) mask: RefCell<Mask>,
    /// Known once Helm has a part.
    capabilities: RefCell<Option<Rc<Capabilities>>>,
    /// Whether some template may read the clock.
    pub(crate) tells_time: Cell<bool>,
    repositories: Memo<dyn Tree>,
    files: Memo<[u8]>,
}

impl Run<'_> {
    fn twice(&self, renderer: Renderer) -> Result<Rendered, RenderError> {
        let mut first = self.once(renderer)?;
        if self.capabilities.borrow().is_some() {
            if self.tells_time.get() {
                // Within one second, a time would pass for a fixed value.
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                std::thread::sleep(Duration::from_secs(now.as_secs() + 1) - now);
            }
            first.pair(self.once(renderer)?)?;
        }
        Ok(first)
    }

    fn once(&self, renderer: Renderer) -> Result<Rendered, RenderError> {
        let Job { tree, options, .. } = self.job;
        let (location, is_folder) = locate(tree, options)?;
        let folder = if is_folder { &location } else { parent(&location) };
        let mut objects = Collector::new(self, renderer);
        match renderer {
            Renderer::Plain => plain::render(self, &mut objects)?,
            Renderer::Kustomize => kustomize::build(self, folder, &mut |origin, found| objects.take(origin, found))?,
            Renderer::Helm => helm::render(self, folder, &mut objects)?,
            Renderer::Jsonnet => jsonnet::render(self, folder, (!is_folder).then_some(&location), &mut objects)?,
        }
        let helm = &options.helm;
        if renderer != Renderer::Helm
            && !(helm.values.is_empty() && helm.values_files.is_empty() && helm.values_from.is_empty())
        {
            objects.note(Diagnostic::at(
                folder,
                0,
                format!("the Helm values are not used: the renderer is {renderer:?}"),
            ));
        }
        objects.finish()
    }

    /// A file as it is stored.
    pub(crate) fn read_stored(&self, tree: &dyn Tree, location: &str) -> Result<Vec<u8>, Failure> {
        let too_large =
            || format!("is larger than {}; split it, or exclude it", limits::mib(limits::FILE_BYTES)).into();
        tree.read(location, limits::FILE_BYTES)
            .map_err(|error| format!("cannot be read: {error}"))?
            .ok_or_else(too_large)
    }

    /// A file, decrypted if it is encrypted.
    pub(crate) fn read(&self, tree: &dyn Tree, location: &str) -> Result<Vec<u8>, Failure> {
        let stored = self.read_stored(tree, location)?;
        Ok(sops::decrypt(self, location, &stored)?.unwrap_or(stored))
    }

    pub(crate) fn capabilities(&self) -> Result<Rc<Capabilities>, Failure> {
        let known = self.capabilities.borrow().clone();
        let ask = || self.job.outside.capabilities().map(Rc::new).map_err(Failure::passing);
        Ok(self.capabilities.borrow_mut().insert(known.map_or_else(ask, Ok)?).clone())
    }

    fn fetch<T: ?Sized>(
        &self,
        memo: &Memo<T>,
        name: String,
        fetch: impl FnOnce() -> Result<Rc<T>, Failure>,
    ) -> Result<Rc<T>, Failure> {
        if let Some(known) = memo.borrow().get(&name) {
            return Ok(known.clone());
        }
        self.job.outside.refusal().map_or(Ok(()), Err)?;
        if self.repositories.borrow().len() + self.files.borrow().len() >= limits::REMOTES {
            return Err(format!("there are more than {} remote inputs", limits::REMOTES).into());
        }
        let _aside = self.job.outside.step_aside();
        let fetched = fetch()?;
        memo.borrow_mut().insert(name, fetched.clone());
        Ok(fetched)
    }

    pub(crate) fn repository(&self, url: &str, reference: Option<&str>) -> Result<Rc<dyn Tree>, Failure> {
        let fetch = || self.job.outside.repository(url, reference).map_err(Failure::passing);
        self.fetch(&self.repositories, format!("{url} {reference:?}"), fetch)
    }

    /// The remote file called `name`, which `fetch` gets the first time.
    pub(crate) fn remote_file(
        &self,
        name: String,
        fetch: impl FnOnce() -> Result<Vec<u8>, Failure>,
    ) -> Result<Rc<[u8]>, Failure> {
        self.fetch(&self.files, name, || {
            let kept: usize = self.files.borrow().values().map(|bytes| bytes.len()).sum();
            if kept > limits::OUTPUT_BYTES {
                return Err(format!("the remote files are larger than {}", limits::mib(limits::OUTPUT_BYTES)).into());
            }
            fetch().map(Into::into)
        })
    }

    pub(crate) fn download(&self, url: &str) -> Result<Rc<[u8]>, Failure> {
        self.remote_file(url.to_owned(), || {
            self.job.outside.download(url, limits::FILE_BYTES).map_err(Failure::passing)
        })
    }
}

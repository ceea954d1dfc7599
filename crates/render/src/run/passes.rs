//! How often a chart is rendered, and with which functions, in order to find the values that it makes up.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mooring_api::Renderer;

use super::Run;
use crate::collect::Rendered;
use crate::error::{Diagnostic, Fault, RenderError};
use crate::helm::{Pass, Uses};
use crate::pairing::{FixedRenders, pair_with_fixed, pair_with_second};

impl Run<'_> {
    pub(super) fn all_passes(&self, renderer: Renderer) -> Result<Rendered, RenderError> {
        let mut real = self.once(renderer).or_else(|error| self.retry_as_install(renderer, error))?;
        if self.uses().apis && !self.own_apis.borrow().is_empty() {
            real = self.once(renderer)?;
        }
        let uses = self.uses();
        if self.pass() == Pass::Unchanged && self.has_helm() {
            // A numbered release sees fewer APIs.
            self.note_use(|uses| uses.release |= uses.apis);
            self.let_time_pass(uses.clock || uses.real_clock);
            pair_with_second(&mut real, self.once(renderer)?)?;
        // kustomize gives Helm values that are not seen here.
        } else if uses.chance || self.has_helm() && renderer == Renderer::Kustomize {
            let fixed = self.fixed_renders(renderer, &mut real)?;
            let has_random_names = pair_with_fixed(&mut real, fixed, self.release.number.unwrap_or(1))?;
            self.note_use(|uses| uses.release |= has_random_names);
        }
        Ok(real)
    }

    /// Some charts refuse an upgrade unless `lookup` finds their passwords. Mooring keeps those without it.
    fn retry_as_install(&self, renderer: Renderer, error: RenderError) -> Result<Rendered, RenderError> {
        let lacks_lookup = self.uses().lookup && !self.job.options.helm.lookup;
        if renderer != Renderer::Helm
            || error.fault() != Fault::Input
            || !lacks_lookup
            || !self.is_upgrade.replace(false)
        {
            return Err(error);
        }
        let mut rendered = self.once(renderer).map_err(|_| error)?;
        let message = "the chart refuses an upgrade without lookup, so it is rendered as an install";
        rendered.notes.insert(0, Diagnostic::at(&self.job.options.path, 0, message));
        Ok(rendered)
    }

    fn fixed_renders(&self, renderer: Renderer, real: &mut Rendered) -> Result<FixedRenders, RenderError> {
        let in_pass = |pass| {
            self.pass.set(pass);
            // A stand-in is no secret, and masking it would hide ordinary text.
            let mask = self.mask.borrow().clone();
            self.once(renderer).inspect(|_| *self.mask.borrow_mut() = mask).map(|rendered| rendered.documents)
        };
        let Uses { clock, real_clock, .. } = self.uses();
        let real_clock = real_clock || clock && renderer == Renderer::Kustomize;
        let with_stand_ins = || {
            let first = in_pass(Pass::Fixed)?;
            let is_same =
                first.len() == real.documents.len() && first.iter().zip(&real.documents).all(|(a, b)| a.equals(b));
            self.let_time_pass(real_clock);
            let again = (!is_same || real_clock).then(|| in_pass(Pass::Fixed)).transpose()?;
            Ok(FixedRenders { first, again, later: clock.then(|| in_pass(Pass::FixedLater)).transpose()? })
        };
        let error: RenderError = match with_stand_ins() {
            Ok(renders) => return Ok(renders),
            Err(error) => error,
        };
        // With lookup, any failure of Helm may be the cluster's, so only a second one is put down to the stand-ins.
        if error.fault() != Fault::Input && (!self.uses().lookup || in_pass(Pass::Fixed).is_ok()) {
            return Err(error);
        }
        let message = "the chart rejects stand-ins for its random values, so a field that has one never follows Git";
        real.notes.push(Diagnostic::at(&self.job.options.path, 0, message));
        let first = in_pass(Pass::Real)?;
        self.let_time_pass(clock || real_clock);
        Ok(FixedRenders { first, again: Some(in_pass(Pass::Real)?), later: None })
    }

    /// Within one second, a time would pass for a fixed value.
    fn let_time_pass(&self, reads_clock: bool) {
        if reads_clock {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            std::thread::sleep(Duration::from_secs(now.as_secs() + 1) - now);
        }
    }
}

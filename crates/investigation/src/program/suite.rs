//! What a suite asks of the levels of a program.

use perfsect_model::{
    Digest, Side, Sides,
    experiment::Experiment,
    finding::Findings,
    spec::{Bisect, Spec},
    task::{Emit, Layout, Profiled, Profiler},
};
use perfsect_search::{Layouts, Noise};

use super::{
    ProgramEnds,
    bench::Bench,
    executed,
    hotspots::{self, Wanted},
};
use crate::{
    farm::{
        Stop,
        ends::End,
        lab::{Lab, Trouble},
        linking::{PortableVariant, Variant},
        timing::{Comparing, Runnable, Slowdown, Stake},
    },
    levels::{Levels, SuiteLevels},
};

impl ProgramEnds<'_> {
    /// Empty where there can be no profile.
    async fn glance(&self) -> &Profiled {
        if let Some(profile) = self.glance.get() {
            return profile;
        }
        let (bad, wanted) = (Variant::end(Side::Bad), Wanted::glance(Profiler::Sampling));
        let profile = hotspots::profile(&self.bench, &bad, wanted).await;
        self.glance.get_or_init(|| profile.unwrap_or_default())
    }
}

impl<'a> SuiteLevels<'a> for ProgramEnds<'a> {
    type Version = Variant;

    async fn open(
        lab: &'a Lab,
        spec: &'a Spec,
        bisect: &'a Bisect,
        builds: Sides<End>,
        names: Sides<String>,
    ) -> Result<Self, Stop> {
        let mut ends = Self::of_builds(lab, spec, bisect, builds, names).await?;
        ends.prepare_descent().await?;
        Ok(ends)
    }

    fn version(&self, side: Side) -> Variant {
        Variant::end(side)
    }

    async fn with_flags(&self, side: Side, flags: &[String]) -> Result<Variant, Trouble> {
        let (bench @ Bench { linker, .. }, end) = (&self.bench, Variant::end(side));
        let compiler = linker.ends[side].tools.compiler.with(flags);
        let units = Vec::from_iter(linker.units().filter(|id| linker.unit(*id, side).has_passes()));
        let objects = bench.compile_all(&units, side, &compiler, Emit::Object).await?;
        Ok(end.with(units.into_iter().zip(objects)))
    }

    async fn make(&self, version: &Variant, layout: Layout) -> Result<Runnable, Trouble> {
        self.bench.linker.link(version, layout).await
    }

    async fn search(&mut self, slowdown: Slowdown, ends: &mut Comparing) -> Findings {
        let stand_in = Comparing::new(self.timing().settings(self.layouts(), Stake::Steering));
        self.compared = Some(std::mem::replace(ends, stand_in));
        let findings = self.descend(slowdown).await;
        *ends = self.compared.take().expect("it was lent just now");
        findings
    }

    fn identity(&self, object: &str) -> Digest {
        let linker = &self.bench.linker;
        let units = linker.units().filter(|id| linker.unit(*id, Side::Bad).name == object);
        let units = Vec::from_iter(units.map(|id| linker.identity(id)));
        // The link and the standard library are no units.
        Digest::of_value(&(object, units))
    }

    async fn runs_same_code(&self) -> bool {
        self.are_identical()
            || self.bench.timing.noise == Noise::Continuous
                && executed::is_same(&self.bench, &self.objects, self.glance()).await == Some(true)
    }

    fn keep_layout(&mut self) -> bool {
        std::mem::replace(&mut self.bench.layouts, Layouts::AsBuilt) == Layouts::Varied
    }

    fn learn_noise(&mut self, ends: &Comparing) {
        super::notice_count(&mut self.bench, ends);
    }

    fn export(&self, experiment: &Experiment) -> Option<Sides<PortableVariant>> {
        let export = |plan| self.bench.linker.export(plan).ok_or(());
        let variants = experiment.variants.as_ref().map(export).transpose().ok()?;
        // In another program, two links would be its two whole ends.
        (variants.good.link == variants.bad.link).then_some(variants)
    }

    async fn import(
        &self,
        variants: &Sides<PortableVariant>,
        function: Option<&str>,
    ) -> Option<Sides<Variant>> {
        let variants = variants.as_ref().map(|variant| self.bench.linker.import(variant));
        if !variants.as_ref().map(|variant| (variant.link, &variant.objects)).differ() {
            return None;
        }
        let seen = &self.glance().await.functions;
        (seen.is_empty() || function.is_none_or(|name| seen.contains_key(name))).then_some(variants)
    }
}

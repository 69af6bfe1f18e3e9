//! Carries a variant over from one benchmark to another that links some of the same objects.

use std::collections::BTreeMap;

use perfsect_model::{
    Digest, Side, Sides,
    build::LinkInput,
    experiment::{LinkPlan, Making},
};

use super::{Linker, UnitId, Variant};

#[derive(Clone)]
pub struct PortableVariant {
    pub link: Side,
    /// By the [identities](Linker::identity) of their units.
    objects: BTreeMap<Digest, Digest>,
}

impl Linker<'_> {
    /// Equal for two units, of any builds, that have the same source and the same code on each side.
    pub fn identity(&self, id: UnitId) -> Digest {
        let code = Sides::from_fn(|side| self.unit(id, side).object.code);
        Digest::of_value(&(&self.unit(id, Side::Bad).name, code))
    }

    /// None for a plan that does more than replace objects.
    pub fn export(&self, plan: &LinkPlan) -> Option<PortableVariant> {
        let is_own = |side: &Side| self.ends[*side].build.tree == plan.program.tree;
        let link = Side::BOTH.into_iter().find(is_own)?;
        let (end, mut replaced) = (&self.ends[link], BTreeMap::new());
        match &plan.making {
            Making::Relink { tools, links } if tools.compiler == end.tools.compiler => {
                for (index, planned) in self.links[link].iter().zip(links) {
                    for (slot, object) in &planned.objects {
                        if let LinkInput::Unit(unit) = end.build.links[*index].inputs[*slot] {
                            replaced.insert(unit, *object);
                        }
                    }
                }
            }
            Making::Rebuild(task) if task.capture.compiler == end.tools.compiler => {
                let units = end.build.units.iter().enumerate();
                let served =
                    units.filter(|(_, unit)| unit.own_compile().is_some()).zip(&task.objects);
                let served = served.filter(|((_, unit), served)| served.object != unit.object.blob);
                replaced.extend(served.map(|((unit, _), served)| (unit, served.object)));
            }
            Making::Relink { .. } | Making::Rebuild(_) => return None,
        }
        let object = |id| Some((self.identity(id), *replaced.get(&self.position(id, link))?));
        Some(PortableVariant { link, objects: self.units().filter_map(object).collect() })
    }

    /// It leaves out the objects that this benchmark does not have.
    pub fn import(&self, portable: &PortableVariant) -> Variant {
        let object = |id| Some((id, *portable.objects.get(&self.identity(id))?));
        Variant::end(portable.link).with(self.units().filter_map(object))
    }
}

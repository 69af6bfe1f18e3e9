//! Makes the program that a link plan describes.

use std::collections::BTreeMap;

use perfsect_model::{
    Digest,
    build::Object,
    experiment::{LinkPlan, Making, PlannedLink},
    task::{Layout, Rebuild, Relink, Tools},
};

use crate::farm::{
    lab::{Lab, Trouble},
    timing::Runnable,
};

pub async fn make(lab: &Lab, link_plan: LinkPlan, layout: Layout) -> Result<Runnable, Trouble> {
    let LinkPlan { mut program, making } = link_plan;
    match making {
        Making::Rebuild(task) => {
            // Only an object that is served can be padded.
            let layout = if task.objects.is_empty() { Layout::AS_BUILT } else { layout };
            let done = lab.run_timed(Rebuild { layout, ..*task }).await?;
            program.tree = done.reply;
            Ok(Runnable { program, code: done.reply, build_seconds: done.seconds })
        }
        Making::Relink { tools, links } => {
            let (products, build_seconds) = relink(lab, &tools, &links, layout).await?;
            let mut code = BTreeMap::new();
            for (link, product) in links.iter().zip(products) {
                for path in &link.paths {
                    program.products.insert(path.clone(), product.blob);
                    code.insert(path, product.code);
                }
            }
            Ok(Runnable { program, code: Digest::of_value(&code), build_seconds })
        }
    }
}

/// Each link's product, and the seconds that they took together.
pub async fn relink(
    lab: &Lab,
    tools: &Tools,
    links: &[PlannedLink],
    layout: Layout,
) -> Result<(Vec<Object>, f64), Trouble> {
    let (mut products, mut seconds) = (Vec::<Object>::new(), 0.0);
    for link in links {
        let made = link.products.iter().filter_map(|(slot, at)| Some((*slot, products.get(*at)?)));
        let mut swaps = link.objects.clone();
        swaps.extend(made.map(|(slot, product)| (slot, product.blob)));
        let task = Relink { recipe: link.recipe, tools: tools.clone(), swaps, layout };
        let done = lab.run_timed(task).await?;
        products.push(done.reply);
        seconds += done.seconds;
    }
    Ok((products, seconds))
}

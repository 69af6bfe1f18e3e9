//! One panel of several, chosen by radio buttons, which arrow keys step through.

use maud::{Markup, html};

pub struct Tab {
    pub label: Markup,
    pub panel: Markup,
}

#[derive(Clone, Copy)]
pub enum TabsAt {
    Above,
    Beside,
}

/// `id` is unique in the page, and `what` names the choices for a screen reader.
pub fn picker(id: &str, what: &str, place: TabsAt, choices: &[Tab], chosen: usize) -> Markup {
    let class = match place {
        TabsAt::Above => "above",
        TabsAt::Beside => "beside",
    };
    html! {
        .picker.(class) {
            .choices role="radiogroup" aria-label=(what) {
                @for (index, choice) in choices.iter().enumerate() {
                    label data-start[index == chosen] {
                        // A browser must not restore a choice, since it would not restore its panel.
                        input type="radio" name=(id) aria-controls={ (id) "-" (index) }
                            autocomplete="off" checked[index == chosen];
                        (choice.label)
                    }
                }
            }
            @for (index, choice) in choices.iter().enumerate() {
                .panel id={ (id) "-" (index) } hidden[index != chosen] { (choice.panel) }
            }
        }
    }
}

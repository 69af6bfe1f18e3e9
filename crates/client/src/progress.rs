//! Shows an investigation's events on stderr: one live line on a terminal, a short log elsewhere.

use std::{collections::HashSet, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use perfsect_model::{Event, Progress};
use perfsect_report::{printable, reasons};

/// A log gets a line when the level changes and at the first forecast, and otherwise this often.
const LOG_EVERY_SECONDS: f64 = 5.0;

pub struct ProgressDisplay {
    bar: ProgressBar,
    logged: Option<Progress>,
    is_brief: bool,
    /// After a lost connection the farm sends every event again.
    printed: HashSet<String>,
}

impl Default for ProgressDisplay {
    fn default() -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("a valid template");
        let bar = ProgressBar::new_spinner().with_style(style);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Self { bar, logged: None, is_brief: false, printed: HashSet::new() }
    }
}

impl ProgressDisplay {
    /// For one of many short investigations, whose progress would only fill a log.
    pub fn brief() -> Self {
        let mut display = Self::default();
        display.is_brief = true;
        display
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Progress(_) if self.is_brief && self.bar.is_hidden() => {}
            Event::Warning(_) if self.is_brief => {}
            Event::Progress(progress) if self.bar.is_hidden() => {
                let is_news = self.logged.as_ref().is_none_or(|last| {
                    (last.level, last.candidates_left.is_some())
                        < (progress.level, progress.candidates_left.is_some())
                        || last.benchmark != progress.benchmark
                        || last.forecast.is_none()
                            && progress.forecast.is_some()
                            && last.level.is_none()
                        || progress.cost.seconds >= last.cost.seconds + LOG_EVERY_SECONDS
                });
                if is_news {
                    eprintln!("{}", perfsect_report::progress(progress));
                    self.logged = Some(progress.clone());
                }
            }
            Event::Progress(progress) => self.bar.set_message(perfsect_report::progress(progress)),
            Event::Warning(warning) => {
                self.print(&format!("warning: {}", reasons::warning(warning)))
            }
            Event::Confirmed { level, name } => self.print(&format!("confirmed: {level} {name}")),
            Event::Judged { .. } | Event::Explained { .. } => {
                perfsect_report::news(event).iter().for_each(|line| self.print(line));
            }
            Event::Finished(_) | Event::Failed(_) => {}
        }
    }

    pub fn print(&mut self, text: &str) {
        if self.printed.insert(text.to_owned()) {
            self.bar.suspend(|| eprintln!("{}", printable(text)));
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

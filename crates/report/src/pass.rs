//! The sentences about a pass or a transformation that every form of a report shares.

use perfsect_model::evidence::{Change, Kind, Place, Remedy};

use crate::figures;

/// What the measurement showed.
pub fn meaning(kind: Kind) -> &'static str {
    match kind {
        Kind::Harmful => "the bad compiler is better without it",
        Kind::Missed => "the good compiler is as bad without it",
        Kind::Stage => "it matters which compiler does this one step",
    }
}

/// Where a workaround goes, and what it wins.
pub fn remedy(remedy: &Remedy) -> String {
    let place = match remedy.place {
        Place::Build => "in the whole build",
        Place::File => "on this file",
        Place::Function => "on the function",
        Place::Loops => "before each loop of the function",
    };
    format!("{place} it recovers {}", figures::share(remedy.recovers))
}

/// The lines that an execution or a tick changes, as `a.c:3,7-9`, with at most `max` stretches.
pub fn changed_lines(change: Option<&Change>, max: usize) -> Option<String> {
    let lines = change.iter().flat_map(|change| &change.lines);
    let lines = lines.filter_map(|line| {
        let (file, number) = line.rsplit_once(':')?;
        Some((file, number.parse::<u32>().ok()?))
    });
    let mut lines: Vec<(&str, u32)> = lines.collect();
    // The user's own files have relative names, and matter more than the system's headers.
    lines.sort_by_key(|(file, number)| (file.starts_with('/'), *file, *number));
    let stretches: Vec<_> = lines.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 == 1).collect();
    let (mut text, mut last_file) = (String::new(), None);
    for stretch in stretches.iter().take(max) {
        let ((file, first), (_, last)) = (stretch[0], stretch[stretch.len() - 1]);
        text += &match last_file.replace(file) {
            None => format!("{file}:"),
            Some(same) if same == file => ",".to_owned(),
            Some(_) => format!(", {file}:"),
        };
        text += &if first == last { first.to_string() } else { format!("{first}-{last}") };
    }
    let more = if stretches.len() > max { " and more" } else { "" };
    (!text.is_empty()).then(|| text + more)
}

#[cfg(test)]
mod tests {
    use perfsect_model::Side;

    use super::*;

    #[test]
    fn lines_are_joined_and_the_users_files_come_first() {
        let lines = ["/usr/h:1", "a.c:3", "a.c:9", "a.c:10"].map(String::from).into();
        let change = Change { side: Side::Bad, lines, excerpt: String::new() };
        assert_eq!(changed_lines(Some(&change), 9).unwrap(), "a.c:3,9-10, /usr/h:1");
        assert_eq!(changed_lines(Some(&change), 1).unwrap(), "a.c:3 and more");
    }
}

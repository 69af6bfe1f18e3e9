//! The tracks of watches. Each point is a record of its own, so that a commit costs the same to
//! store however many came before it.

use anyhow::Result;
use perfsect_model::status::watch::Track;

use super::{Journal, key};

impl Journal {
    /// Those of one watch or of all, each with its latest points.
    pub fn tracks(&self, watch: Option<&str>, most_points: usize) -> Result<Vec<Track>> {
        let prefix = watch.map(|watch| format!("{watch}/")).unwrap_or_default();
        let with_points = |record: sled::Result<sled::IVec>| {
            let mut track: Track = self.read(&record?)?;
            let latest = self.points.scan_prefix(name(&track)).values().rev().take(most_points);
            track.points = latest.map(|point| self.read(&point?)).collect::<Result<_>>()?;
            track.points.reverse();
            Ok(track)
        };
        self.tracks.scan_prefix(prefix).values().map(with_points).collect()
    }

    /// False, and nothing is stored, if another has been stored since this one was read.
    pub fn store_track(&self, mut track: Track) -> Result<bool> {
        let name = name(&track);
        let stored =
            self.tracks.get(&name)?.map(|record| self.read::<Track>(&record)).transpose()?;
        if stored.map_or(0, |stored| stored.revision) != track.revision {
            return Ok(false);
        }
        let points = std::mem::take(&mut track.points);
        track.revision += 1;
        // The points go first. If a crash comes between, the anchor has not moved, and so the next
        // commit shows the same shift.
        points
            .iter()
            .try_for_each(|point| self.put(&self.points, &key(&name, point.number), point))?;
        self.put(&self.tracks, name.as_bytes(), &track)?;
        self.flush().map(|()| true)
    }

    /// Those of their records that stand for a blob.
    pub fn track_records(&self) -> Result<Vec<sled::IVec>> {
        let all = self.tracks.iter().values().chain(self.points.iter().values());
        let names_blob = |record: &sled::IVec| record.starts_with(br#"{"blob""#);
        Ok(all
            .filter(|record| record.as_ref().map_or(true, names_blob))
            .collect::<Result<_, _>>()?)
    }
}

fn name(track: &Track) -> String {
    format!("{}/{}/", track.watch, track.benchmark)
}

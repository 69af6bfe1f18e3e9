//! The tracks of watches. Each point is a record of its own, so that a commit costs the same to
//! store however many came before it. Both share a tree, so that they are written all or nothing.

use anyhow::Result;
use perfsect_model::watch::Track;

use super::{Journal, key};

impl Journal {
    /// The tracks of one watch or of all, each with its latest points.
    pub fn tracks(&self, watch: Option<&str>, max_points: usize) -> Result<Vec<Track>> {
        let with_points = |record: sled::Result<sled::IVec>| {
            let mut track: Track = self.read(&record?)?;
            let latest = self.tracks.scan_prefix(format!("point/{}", name(&track))).values().rev();
            track.points =
                latest.take(max_points).map(|point| self.read(&point?)).collect::<Result<_>>()?;
            track.points.reverse();
            Ok(track)
        };
        let watch = watch.map(|watch| format!("{watch}/")).unwrap_or_default();
        self.tracks.scan_prefix(format!("track/{watch}")).values().map(with_points).collect()
    }

    /// False, and nothing is stored, if another has been stored since this one was read.
    pub fn store_track(&self, mut track: Track) -> Result<bool> {
        let [own, points] = ["track", "point"].map(|kind| format!("{kind}/{}", name(&track)));
        let stored =
            self.tracks.get(&own)?.map(|record| self.read::<Track>(&record)).transpose()?;
        if stored.map_or(0, |stored| stored.revision) != track.revision {
            return Ok(false);
        }
        let mut batch = sled::Batch::default();
        for point in std::mem::take(&mut track.points) {
            batch.insert(key(&points, point.number), self.record(&point)?);
        }
        track.revision += 1;
        batch.insert(own.as_bytes(), self.record(&track)?);
        self.write_queued()?;
        self.tracks.apply_batch(batch)?;
        self.flush().map(|()| true)
    }

    /// The records of tracks and points that refer to a blob.
    pub fn track_records(&self) -> Result<Vec<sled::IVec>> {
        let names_blob = |record: &sled::IVec| record.starts_with(br#"{"blob""#);
        let all = self.tracks.iter().values();
        Ok(all
            .filter(|record| record.as_ref().map_or(true, names_blob))
            .collect::<Result<_, _>>()?)
    }
}

fn name(track: &Track) -> String {
    format!("{}/{}/", track.watch, track.benchmark)
}

//! Damaged input gives an error or a result, never a panic.

use std::fs;

use perfsect_model::task::Grain;
use perfsect_objects::{
    Error, Member, archive_members, code_identity, demangle, is_gcc_lto, kind, lay_out,
    line_coverage, loaded_size, write_archive,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::subject::{Compiled, mixer};
use crate::tools::{Scratch, fixture};

/// Overwrites a few fields, mostly with the values that break arithmetic, or cuts the file short.
fn damage(file: &[u8], rng: &mut ChaCha8Rng) -> Vec<u8> {
    let mut file = file.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let value = [0, 1, rng.random_range(0..200), u64::MAX, 1 << 63, rng.random()]
            [rng.random_range(0..6)];
        let width = 1 << rng.random_range(0..4);
        let end = if rng.random_bool(0.1) { file.len().min(512) } else { file.len() };
        let at = rng.random_range(0..end / width) * width;
        file[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
    if rng.random_bool(0.05) {
        file.truncate(rng.random_range(0..file.len()));
    }
    file
}

/// Whatever is written from a damaged file is sound itself.
fn read_in_every_way(file: &[u8]) {
    _ = (kind(file), is_gcc_lto(file), code_identity(file), loaded_size(file));
    _ = (line_coverage(file), archive_members(file));
    if let Ok(laid_out) = lay_out(file, "unit", 1) {
        code_identity(&laid_out).unwrap();
    }
    if let Ok(archive) = write_archive(&[("unit.o".into(), file.to_vec())]) {
        assert_eq!(archive_members(&archive).unwrap().len(), 1);
    }
}

/// Set `DAMAGE_SEEDS` for a longer run.
fn rngs() -> impl Iterator<Item = ChaCha8Rng> {
    let seeds = std::env::var("DAMAGE_SEEDS").map_or(150, |count| count.parse().unwrap());
    (0..seeds).map(ChaCha8Rng::seed_from_u64)
}

#[test]
fn damaged_objects() {
    for (compilers, source) in [
        (["clang-22 -O2", "gcc-12 -O2"], "nastyxx.cpp"),
        (["aarch64-linux-gnu-gcc -O2", "aarch64-linux-gnu-gcc -O1"], "nasty.c"),
    ] {
        let sides =
            compilers.map(|compiler| Compiled::new(compiler, &fixture("mixing").join(source)));
        let mut mixed = 0;
        for mut rng in rngs() {
            let victim = rng.random_range(0..2);
            let object = damage(&sides[victim].object, &mut rng);
            let ir = sides[victim].ir.as_ref().map(|ir| damage(ir.as_bytes(), &mut rng));
            let ir = ir.map(|ir| String::from_utf8_lossy(&ir).into_owned());
            read_in_every_way(&object);
            let (damaged, mut pair) = (Compiled { object, ir }, sides.each_ref());
            pair[victim] = &damaged;
            let mix = mixer(pair, Grain::Fine).and_then(|mixer| {
                mixer.mix(&Vec::from_iter((0..mixer.groups().len()).filter(|_| rng.random())))
            });
            match mix {
                Ok(mix) => mixed += code_identity(&mix).map(|_| 1).unwrap(),
                Err(Error::Malformed(what)) => assert!(what.contains(["good", "bad"][victim])),
                Err(_) => {}
            }
        }
        assert!(mixed > 0, "no damage was mild enough to reach the mixer");
    }
}

#[test]
fn damaged_programs_archives_and_names() {
    let scratch = Scratch::new();
    let object = scratch.compile("gcc-12 -g", &scratch.write("main.c", "int main(void) {}"));
    let program = fs::read(scratch.link("gcc-12", &[&object], "program").unwrap()).unwrap();
    let archive =
        write_archive(&[("a_name_that_needs_the_table.o".into(), object.clone())]).unwrap();
    for mut rng in rngs() {
        read_in_every_way(&damage(&object, &mut rng));
        read_in_every_way(&damage(&program, &mut rng));
        read_in_every_way(&damage(&archive, &mut rng));
        for name in
            ["_ZNSt6vectorIiSaIiEE9push_backERKi.isra.0", "_RNvCs15kBYyAo9fc_7mycrate7example"]
        {
            demangle(&String::from_utf8_lossy(&damage(name.as_bytes(), &mut rng)));
        }
    }
    for length in 18..object.len() {
        assert!(matches!(code_identity(&object[..length]), Err(Error::Malformed(_))), "{length}");
    }
}

#[test]
fn any_members_come_back_from_an_archive_and_a_cut_one_is_an_error() {
    const LETTERS: [char; 7] = ['a', '1', '.', ' ', '#', 'é', '\\'];
    for mut rng in rngs() {
        let mut member = |_| {
            let name = (0..rng.random_range(1..20)).map(|_| LETTERS[rng.random_range(0..7)]);
            (String::from_iter(name), Vec::from_iter((2..rng.random_range(4..40)).map(|n| n as u8)))
        };
        let members: Vec<_> = (0..4).map(&mut member).collect();
        let archive = write_archive(&members).unwrap();
        let expected = members
            .into_iter()
            .map(|(name, bytes)| Member { name: name.replace('é', "_"), bytes: Some(bytes) });
        assert_eq!(archive_members(&archive), Ok(expected.collect()));
        // The last byte may be padding.
        let cut = &archive[..archive.len() - rng.random_range(2..60)];
        assert!(matches!(archive_members(cut), Err(Error::Malformed(_))));
    }
}

#!/bin/sh
# cargo builds a crate with a build script, tests it and runs it.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

cargo new --quiet --vcs none sample
cd sample
cat >build.rs <<'END'
fn main() {
    let folder = std::env::var("OUT_DIR").unwrap();
    std::fs::write(folder + "/limit.rs", "const LIMIT: u64 = 1000;").unwrap();
}
END
cat >src/main.rs <<'END'
include!(concat!(env!("OUT_DIR"), "/limit.rs"));

fn sum_of_powers(power: u32) -> u64 {
    (1..=LIMIT).map(|n| n.pow(power)).sum()
}

fn main() {
    let threads: Vec<_> = (1..4).map(|p| std::thread::spawn(move || sum_of_powers(p))).collect();
    for thread in threads {
        println!("{}", thread.join().unwrap());
    }
    println!("{}", std::env::current_exe().unwrap().display());
}

#[test]
fn sums() {
    assert_eq!(sum_of_powers(1), 500500);
}
END
cargo run --quiet --offline
cargo test --quiet --offline >report
grep -o '[0-9]* passed; [0-9]* failed' report

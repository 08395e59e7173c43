fn main() {
    // A macro embeds the migrations, and cargo does not track the files that a macro reads.
    println!("cargo::rerun-if-changed=migrations");
}

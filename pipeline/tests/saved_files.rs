//! Pipeline files as programs and people really write them.

use feedmill_pipeline::{Plan, parse};

const CLEAN: &str =
    r#"{"version": 1, "batch_size": 64, "seed": 7, "steps": [{"op": "decode"}], "outputs": [{}]}"#;

fn refusal(text: &str) -> String {
    parse(text.as_bytes()).and_then(|pipeline| Plan::new(&pipeline)).unwrap_err().to_string()
}

#[test]
fn whole_floats_and_nulls_read_like_the_clean_file() {
    let written = r#"{"version": 1.0, "batch_size": 6.4e1, "seed": 7.0, "data": null,
        "steps": [{"op": "decode", "name": null, "inputs": null, "origin": null}],
        "outputs": [{"name": null, "from": null}]}"#;
    assert_eq!(parse(written.as_bytes()).unwrap(), parse(CLEAN.as_bytes()).unwrap());
    let largest = CLEAN.replace('7', &u64::MAX.to_string());
    assert_eq!(parse(largest.as_bytes()).unwrap().seed, Some(u64::MAX));
}

#[test]
fn a_seed_that_is_not_exactly_whole_is_refused() {
    for seed in ["7.5", "-7", "1e17"] {
        assert!(refusal(&CLEAN.replace('7', seed)).contains("is not a whole number"), "{seed}");
    }
}

#[test]
fn a_comment_or_a_code_fence_is_named_with_its_line() {
    for first_line in ["// mine", "# mine", "```json"] {
        let said = refusal(&format!("{first_line}\n{CLEAN}"));
        assert!(said.contains("line 1") && said.contains("no comments or code fences"), "{said}");
    }
}

#[test]
fn suggested_names_stay_on_one_line() {
    let named =
        CLEAN.replace(r#""decode""#, r#""decode", "name": "a\nb""#).replace("[{}]", r#"[{"from": "x"}]"#);
    assert!(refusal(&named).contains(r"use one of a\nb, image"));
}

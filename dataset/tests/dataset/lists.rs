use std::fs;

use feedmill_dataset::{Access, Dataset, Gap, Listing, Manifest, Result};
use tempfile::TempDir;

use crate::support::*;

const FILES: [&str; 3] = ["a/one.jpg", "b/two words, ещё 2.png", "#3.JPEG"];

async fn index_text(dir: &TempDir, text: impl AsRef<[u8]>) -> Result<Manifest> {
    fs::write(dir.path().join("list.txt"), text).unwrap();
    index(dir.path().join("list.txt")).await
}

#[tokio::test]
async fn a_list_as_people_save_it_gives_the_same_samples() {
    let dir = tree(FILES);
    let [one, two, three] = FILES;
    let clean = format!("path,label\n{one},1\n\"{two}\",0\n{three},1\n");
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace('ё', "е\u{308}"),
        format!("sep=;\n{one};1.000e+00\n{two};0E+00\n{three};1,0"),
        clean.replace('\n', "\n\n,\n"),
        format!("sep=;\nImage list;;\n\n;Class;File Name;\n0;1;{one};\n1;0;{two};\n2;1.0;{three};"),
        format!("{one} 1\n  {two}   0  \n\n# old.jpg 5\n{three}\t1\n._one.jpg 1"),
        format!("filename label\n./{one} 1\n\"{two}\" 0\n{}/{three} 1", dir.path().display()),
        format!("{} ; 1\n{two} ; 0\n{three};1", one.replace('/', "\\")),
        format!("{one}\tgolden retriever\n{two} cat\n{three} golden retriever"),
        clean,
    ];
    let expected: Vec<_> = FILES.map(String::from).into_iter().zip([1, 0, 1].map(Some)).collect();
    for text in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let shown = String::from_utf8_lossy(&text);
        let manifest = index_text(&dir, &text).await.unwrap_or_else(|error| panic!("{shown}\n{error}"));
        assert_eq!(contents(&manifest).await, expected, "{shown}");
    }
    for header in ["", "path\n"] {
        let manifest = index_text(&dir, header.to_string() + &FILES.join("\n")).await.unwrap();
        assert_eq!(contents(&manifest).await, FILES.map(|path| (path.to_string(), None)));
    }
}

#[tokio::test]
async fn a_bad_list_is_refused_with_the_line_and_the_cause() {
    let dir = tree(["a.jpg"]);
    for (text, words) in [
        (&b"a.jpg,0\r\n\r\ngone.jpg,1"[..], ["line 3", "gone.jpg"]),
        (b"a.jpg 0\n\na.jpg 1O", ["line 3", "\"1O\" is not a whole number"]),
        (b"a.jpg cat\na.jpg Cat.", ["line 2", "look like one"]),
        (b"a.jpg 0.5", ["line 1", "not a whole number"]),
        (b"a.jpg 1 0 1", ["line 1", "not a whole number"]),
        (b"a.jpg,0,1", ["line 1", "header row"]),
        (b"path,label,note\na.jpg,0,\"two\nlines\"\na.jpg", ["line 4", "1 cells where 3"]),
        (b"path,note\na.jpg,\"open\na.jpg,lost\n", ["line 2", "quote"]),
        (b"path,label\n,0", ["line 2", "no path"]),
        (b"path,label,label\n", ["line 1", "twice"]),
        (b"Bild;Klasse\na.jpg;0", ["line 1", "if this line is a header"]),
        (b"a.jpg 0\ncaf\xe9.jpg 1", ["line 2", "UTF-8"]),
        (b"path,label\n\n", ["list.txt", "no samples"]),
    ] {
        assert_fails(index_text(&dir, text).await, &words);
    }
}

#[tokio::test]
async fn columns_can_be_named_and_the_others_become_fields() {
    let dir = tree(["a.jpg", "no extension"]);
    let path = dir.path().join("list.csv");
    fs::write(&path, "Klasse;Bild;Text\nHund;a.jpg;\"two\nlines\"\nKatze;no extension;\n").unwrap();
    let mut named = Dataset { image_field: "Bild".into(), label_field: "Klasse".into(), ..dataset(path) };
    named.class_map = [("Hund".into(), 9), ("Katze".into(), 4)].into();
    let manifest = index_with(&named, &Access::unrestricted()).await.unwrap();
    assert_eq!(contents(&manifest).await, [("a.jpg".into(), Some(9)), ("no extension".into(), Some(4))]);
    assert_eq!(field(&local_reader(), &manifest, "Text").await, [Some("two\nlines".into()), None]);
    named.class_map.remove("Katze");
    assert_fails(index_with(&named, &Access::unrestricted()).await, &["line 4", "Katze", "class map"]);
}

#[tokio::test]
async fn a_list_cannot_reach_outside_the_roots() {
    let dir = tree(["root/a.jpg", "b.jpg"]);
    let path = dir.path().join("root/list.txt");
    fs::write(&path, "a.jpg\n../b.jpg").unwrap();
    let access = Access::under([dir.path().join("root")]).unwrap();
    assert_fails(index_with(&dataset(path), &access).await, &["line 2", "outside the data roots"]);
}

#[tokio::test]
async fn a_quote_in_a_caption_swallows_no_rows() {
    let dir = tree(["a.jpg", "b.jpg", "c.jpg"]);
    let captions = async |text: String| {
        let manifest = index_text(&dir, text).await.unwrap();
        Vec::from_iter(field(&local_reader(), &manifest, "text").await.into_iter().flatten())
    };
    for [a, b, c] in [
        ["\"Open", "plain", "\"Again"],
        ["\"Open", "plain", "a nail of 5\""],
        ["\"Hello\" she said", "\"Whole\"", "x"],
        ["x", "y", "\"Last"],
    ] {
        assert_eq!(captions(format!("path\ttext\na.jpg\t{a}\nb.jpg\t{b}\nc.jpg\t{c}\n")).await, [a, b, c]);
        assert_eq!(captions(format!("text\tpath\n{a}\ta.jpg\n{b}\tb.jpg\n{c}\tc.jpg")).await, [a, b, c]);
    }
    let quoted = ["two\tcells\nin two\tlines", "\"Hi\", a\ttab"];
    let [a, b] = quoted.map(|text| format!("\"{}\"", text.replace('"', "\"\"")));
    assert_eq!(captions(format!("path\ttext\n\"a.jpg\"\t{a}\nb.jpg\t{b}\n")).await, quoted);
    assert_eq!(captions(format!("text\tpath\n{a}\ta.jpg\n{b}\tb.jpg\n")).await, quoted);
    for last in ["\"Again", "a nail of 5\""] {
        let text = format!("path,text\na.jpg,\"Open\nb.jpg,plain\nc.jpg,{last}\n");
        assert_fails(index_text(&dir, text).await, &["line 2", "quote"]);
    }
}

#[tokio::test]
async fn a_server_quotes_nothing_of_a_file_that_is_no_list() {
    let dir = tree(["a/0.jpg"]);
    crate::tar::write_tar(&dir.path().join("good.tar"), [("a.jpg", "")]);
    let (access, at) = (Access::under([dir.path()]).unwrap(), |name: &str| dir.path().join(name));
    let through = |rules: &str| Dataset {
        listing: Some(Listing {
            rules: rules.into(),
            list: at("private").display().to_string(),
            ..Listing::default()
        }),
        ..dataset(dir.path())
    };
    for text in [
        "s3cret:x:0:0:root:/root:/bin/bash\n".repeat(30),
        "-----BEGIN s3cret KEY-----\ns3cret\n".into(),
        "/s3cret/outside\n".into(),
        "a\ns3cret\n".into(),
        "good.tar\ns3cret\n".into(),
        "id,label\ns3cret,s3cret\n".into(),
        "id,s3cret,s3cret\n".into(),
        "user\ts3cret\n".into(),
        "TOKEN=s3cret LOGO=logo.png\n".into(),
        "s3cret.png\npassword\nother\n".into(),
    ] {
        fs::write(at("private"), &text).unwrap();
        for dataset in
            [dataset(at("private")), dataset(at("{good.tar,private}")), through("dali"), through("rocal")]
        {
            let message = index_with(&dataset, &access).await.unwrap_err().to_string();
            assert!(message.contains("private") && !message.contains("s3cret"), "{message}");
        }
    }
    for (text, words) in [("gone.jpg 0\n", ["line 1", "gone.jpg"]), ("a/0.jpg\nb\nc\n", ["line 2", "/b"])] {
        fs::write(at("list"), text).unwrap();
        assert_fails(index_with(&dataset(at("list")), &access).await, &words);
    }
    assert_fails(index_text(&dir, "id\nimg0").await, &["line 2", "img0"]);
}

#[tokio::test]
async fn rows_that_lead_to_no_image_are_bad_samples_if_the_job_skips() {
    let dir = tree(["a.jpg"]);
    let kept = Dataset { keeps_absent_files: true, ..dataset(dir.path().join("list.txt")) };
    let keeping = async |text: &str| {
        assert_fails(index_text(&dir, text).await, &["line "]);
        index_with(&kept, &Access::unrestricted()).await
    };
    let manifest =
        keeping("path,text,label\ngone.jpg,x,ant\na.jpg,y,cat\n,z,cat\na.jpg,bee\n").await.unwrap();
    assert_eq!(gaps(&manifest).await, [Some(Gap::File), None, Some(Gap::Image), Some(Gap::Label)]);
    // The labels are those that the whole dataset would have.
    assert_eq!(manifest.sample(1).label, Some(1));
    assert!(manifest.warnings()[0].contains("2 of 4") && manifest.warnings()[0].contains("gone.jpg"));

    assert_fails(keeping("gone.jpg 0\nlost.jpg 1").await, &["line 1", "gone.jpg"]);
    assert_fails(keeping("a.jpg,cat\nTotal,all").await, &["line 2", "Total"]);
    assert_fails(keeping("path,label\n,cat").await, &["line 2", "no path"]);
}

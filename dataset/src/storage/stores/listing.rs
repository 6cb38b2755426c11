//! Puts stand-ins for odd keys into a page of a listing. `object_store` refuses the whole page for one.

use std::borrow::Cow;

use http::header::CONTENT_LENGTH;
use object_store::client::{HttpError, HttpRequest, HttpResponse};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use quick_xml::{
    Reader,
    escape::{escape, unescape},
    events::{BytesStart, Event},
};

use super::transport::broken_off;
use crate::access::key;

/// By WebDAV, by S3 and Google, or by Azure.
pub(super) fn is_asked_by(request: &HttpRequest) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    request.method() == "PROPFIND" || parameters.any(|pair| matches!(pair, "list-type=2" | "comp=list"))
}

pub(super) async fn mend(answer: HttpResponse) -> Result<HttpResponse, HttpError> {
    let (mut head, body) = answer.into_parts();
    let page = body.bytes().await.map_err(broken_off)?;
    head.headers.remove(CONTENT_LENGTH);
    // What is wrong with a page that is not XML is for `object_store` to say.
    Ok(HttpResponse::from_parts(head, with_stand_ins(&page).map_or(page, Into::into).into()))
}

fn with_stand_ins(page: &[u8]) -> Option<String> {
    let page = str::from_utf8(page).ok()?.trim_start_matches('\u{FEFF}');
    let (mut reader, mut mended, mut copied) = (Reader::from_str(page), String::new(), 0);
    // A page starts with the prefix that was asked for.
    let mut is_prefix = true;
    loop {
        let element = match reader.read_event().ok()? {
            Event::Start(element) => element,
            Event::Eof => return (copied > 0).then(|| mended + &page[copied..]),
            _ => continue,
        };
        match element.local_name().as_ref() {
            b"CommonPrefixes" | b"BlobPrefix" => is_prefix = true,
            b"Contents" | b"Blob" => is_prefix = false,
            b"Key" | b"Prefix" | b"Name" | b"href" => {
                let span = reader.read_to_end(element.name()).ok()?;
                let span = span.start as usize..span.end as usize;
                if let Some(stand_in) = stand_in(&element, &page[span.clone()], is_prefix) {
                    mended.extend([&page[copied..span.start], &escape(stand_in)]);
                    copied = span.end;
                }
            }
            _ => {}
        }
    }
}

/// `None` if the element's text can stay.
fn stand_in(element: &BytesStart, text: &str, is_prefix: bool) -> Option<String> {
    let text = match text.strip_prefix("<![CDATA[") {
        Some(text) => text.strip_suffix("]]>")?.into(),
        None if text.is_empty() => return None,
        // S3 writes a zero byte as XML does not allow.
        None => unescape(text)
            .or_else(|_| unescape(&text.replace("&#x0;", "\0")).map(|text| text.into_owned().into()))
            .ok()?,
    };
    if element.local_name().as_ref() == b"href" {
        return stand_in_for_link(text.trim());
    }
    // Azure escapes a name that XML cannot hold.
    let is_escaped = element.try_get_attribute("Encoded").ok()?.is_some_and(|flag| *flag.value == *b"true");
    let name: Cow<[u8]> = if is_escaped { percent_decode_str(&text).into() } else { text.as_bytes().into() };
    match key::stand_in(name.strip_suffix(b"/").filter(|_| is_prefix).unwrap_or(&name)) {
        Cow::Borrowed(_) if !is_escaped => None,
        stand_in => Some(stand_in.into()),
    }
}

/// A WebDAV server's names are those of files, so only the letters in one can be odd.
fn stand_in_for_link(link: &str) -> Option<String> {
    let segments = link.split('/').map(|segment| {
        let name = Cow::from(percent_decode_str(segment));
        match key::stand_in(&name) {
            Cow::Owned(stand_in) if !name.is_empty() && key::can_be_requested(&name) => {
                utf8_percent_encode(&stand_in, NON_ALPHANUMERIC).to_string()
            }
            _ => segment.into(),
        }
    });
    Some(segments.collect::<Vec<_>>().join("/")).filter(|mended| mended != link)
}

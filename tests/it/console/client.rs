//! A console client that follows links and submits forms like a browser without JavaScript.

use crate::support::{Client, PASSWORD, Response, Server, encode_query_string};
use scraper::{ElementRef, Html, Selector};
use std::cell::OnceCell;
use url::Url;

#[derive(Clone)]
pub struct ConsoleClient {
    /// An HTTP client that sends `Sec-Fetch-Site: same-origin` and the session cookie.
    pub client: Client,
    /// The session cookie, formatted as a `Cookie` header value.
    pub session: String,
}

impl ConsoleClient {
    pub fn new(url: &str, session: &str) -> Self {
        let client = Client::new(format!("{url}/"))
            .with_header("Accept", "text/html")
            .with_header("Sec-Fetch-Site", "same-origin")
            .with_header("Cookie", session);
        Self { client, session: session.into() }
    }

    pub fn sign_in_as_admin(server: &Server) -> Self {
        Self::sign_in_as_user(server, "admin")
    }

    pub fn sign_in_as_user(server: &Server, username: &str) -> Self {
        let response = Self::new(&server.url, "")
            .post_form("sign-in", &[("user", username), ("password", PASSWORD)]);
        Self::new(&server.url, extract_cookie(&response))
    }

    pub fn send_sign_in_request(&self, password: &str, next: &str) -> Response {
        self.post_form("sign-in", &[("user", "admin"), ("password", password), ("next", next)])
    }

    /// Returns a client with the same session cookie for the server at `url`.
    pub fn with_base_url(&self, url: &str) -> Self {
        Self::new(url, &self.session)
    }

    pub fn post_form(&self, path: &str, values: &[(&str, &str)]) -> Response {
        self.client.send_request("POST", path, encode_query_string(values).as_bytes())
    }

    #[track_caller]
    pub fn open_page(&self, path: &str) -> Page {
        let page = self.load_page(path, self.client.get(path));
        assert_eq!(page.response.status, 200, "{path}: {}", page.get_text("main"));
        page
    }

    #[track_caller]
    pub fn upload_file(&self, path: &str, filename: &str, content: &[u8]) -> Page {
        self.load_page(path, self.client.upload_file(path, filename, content))
    }

    /// Downloads the CSV export of `list_path` and returns its rows, including the header row.
    #[track_caller]
    pub fn export_csv(&self, list_path: &str) -> Vec<Vec<String>> {
        let file = self.client.get(&self.open_page(list_path).get_link_url("Export CSV"));
        assert_eq!(file.get_header("content-type"), "text/csv; charset=utf-8");
        let text = file.body.strip_prefix("\u{feff}".as_bytes()).expect("a byte-order mark");
        let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text);
        reader.into_records().map(|row| row.unwrap().iter().map(Into::into).collect()).collect()
    }

    /// Parses `response` as a page, after following a 303 redirect if there is one.
    pub fn load_page(&self, path: &str, mut response: Response) -> Page {
        let mut url = Url::parse(&self.client.base_url).unwrap().join(path).unwrap();
        if response.status == 303 {
            url = url.join(response.get_header("location")).unwrap();
            let cookies = format!("{}; {}", self.session, extract_cookie(&response));
            response = self.client.with_header("Cookie", &cookies).get(url.as_str());
        }
        Page { html: OnceCell::new(), console: self.clone(), url, response }
    }
}

/// Returns the `name=value` pair of the `Set-Cookie` header in `response`, or an empty string.
fn extract_cookie(response: &Response) -> &str {
    let header = response.headers.get("set-cookie").map_or("", |value| value.to_str().unwrap());
    header.split(';').next().unwrap()
}

pub struct Page {
    console: ConsoleClient,
    /// Parsed on first use, because many tests read only the status.
    html: OnceCell<Html>,
    pub url: Url,
    pub response: Response,
}

pub fn select_descendants<'a>(parent: ElementRef<'a>, selector: &str) -> Vec<ElementRef<'a>> {
    parent.select(&Selector::parse(selector).unwrap()).collect()
}

pub fn extract_text(element: &ElementRef) -> String {
    element.text().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Page {
    pub fn select_elements(&self, selector: &str) -> Vec<ElementRef<'_>> {
        let html = self.html.get_or_init(|| Html::parse_document(&self.response.to_text()));
        select_descendants(html.root_element(), selector)
    }

    pub fn get_texts(&self, selector: &str) -> Vec<String> {
        self.select_elements(selector).iter().map(extract_text).collect()
    }

    pub fn get_text(&self, selector: &str) -> String {
        self.get_texts(selector).join(" ")
    }

    pub fn get_attribute_values(&self, selector: &str, name: &str) -> Vec<String> {
        self.select_elements(selector)
            .iter()
            .filter_map(|element| element.attr(name))
            .map(Into::into)
            .collect()
    }

    /// Resolves `href` to an absolute URL against the page's `<base>` element.
    pub fn resolve_href(&self, href: &str) -> String {
        let base = self.url.join(&self.get_attribute_values("base", "href")[0]).unwrap();
        base.join(href).unwrap().into()
    }

    /// Finds the first element matching `selector` whose text or `aria-label` equals `name`.
    #[track_caller]
    fn find_by_name(&self, selector: &str, name: &str) -> ElementRef<'_> {
        let has_name = |element: &ElementRef| {
            extract_text(element) == name || element.attr("aria-label") == Some(name)
        };
        let element = self.select_elements(selector).into_iter().find(has_name);
        element.unwrap_or_else(|| panic!("no {selector} {name:?} in: {}", self.get_text("main")))
    }

    #[track_caller]
    pub fn get_link_url(&self, link_text: &str) -> String {
        self.resolve_href(self.find_by_name("main a", link_text).attr("href").unwrap())
    }

    #[track_caller]
    pub fn follow_link(&self, link_text: &str) -> Page {
        self.console.open_page(&self.get_link_url(link_text))
    }

    /// Returns the form that contains the button named `button`, with its current field values.
    #[track_caller]
    pub fn find_form(&self, button: &str) -> Form {
        let button = self.find_by_name("button", button);
        let mut ancestors = button.ancestors().filter_map(ElementRef::wrap);
        let form = ancestors.find(|parent| parent.value().name() == "form").unwrap();
        let controls =
            select_descendants(form, "input, select, textarea").into_iter().chain([button]);
        let get_form_attribute =
            |name: &str| button.attr(&format!("form{name}")).or(form.attr(name));
        Form {
            console: self.console.clone(),
            action: self.resolve_href(get_form_attribute("action").unwrap()),
            is_post: get_form_attribute("method") == Some("post"),
            values: controls
                .filter_map(|input| Some((input.attr("name")?.into(), get_input_value(input)?)))
                .collect(),
        }
    }

    #[track_caller]
    pub fn click_button(&self, button: &str) -> Page {
        self.find_form(button).submit()
    }

    /// Asserts that the page's success message equals `expected`.
    #[track_caller]
    pub fn assert_flash_message(self, expected: &str) -> Self {
        assert_eq!(
            self.get_text("#notice[role=status]"),
            expected,
            "{}",
            self.get_text("[role=alert], .error")
        );
        self
    }

    /// Returns the total row count of the page's table, across all result pages.
    #[track_caller]
    pub fn get_total_count(&self) -> i64 {
        assert_eq!(self.get_text("[role=alert]"), "", "{}", self.url);
        parse_last_number(&self.get_text("#pages .hint")).unwrap_or(0)
    }

    /// Returns the selection checkbox value of each table row.
    pub fn list_row_ids(&self) -> Vec<String> {
        self.get_attribute_values("input[form=selection]", "value")
    }
}

pub fn parse_last_number(text: &str) -> Option<i64> {
    text.replace(',', "")
        .rsplit(|c: char| !c.is_ascii_digit())
        .find_map(|digits| digits.parse().ok())
}

fn get_input_value(input: ElementRef) -> Option<String> {
    let value = match (input.value().name(), input.attr("type")) {
        ("textarea", _) => return Some(input.text().collect()),
        ("select", _) => {
            let options =
                [select_descendants(input, "[selected]"), select_descendants(input, "option")]
                    .concat();
            options.first()?.attr("value")
        }
        (_, Some("checkbox" | "radio")) => input.attr("checked").map(|_| input.attr("value"))?,
        _ => input.attr("value"),
    };
    Some(value.unwrap_or_default().into())
}

#[derive(Clone)]
pub struct Form {
    console: ConsoleClient,
    action: String,
    is_post: bool,
    pub values: Vec<(String, String)>,
}

impl Form {
    /// Sets `values`, replacing all existing values with the same field names.
    pub fn with_values(mut self, values: &[(&str, &str)]) -> Self {
        self.values.retain(|(name, _)| values.iter().all(|(other_name, _)| other_name != name));
        self.values.extend(values.iter().map(|(name, value)| ((*name).into(), (*value).into())));
        self
    }

    pub fn remove_field(mut self, name: &str) -> Self {
        self.values.retain(|(other_name, _)| other_name != name);
        self
    }

    pub fn send_request(&self) -> Response {
        let (client, values) = (&self.console.client, encode_query_string(&self.values));
        if self.is_post {
            client.send_request("POST", &self.action, values.as_bytes())
        } else {
            client.get(&format!("{}?{values}", self.action))
        }
    }

    pub fn submit(&self) -> Page {
        self.console.load_page(&self.action, self.send_request())
    }
}

//! A minimal HTTP server that mocks a webhook receiver or an unreliable network.

use super::Response;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Header name-value pairs, with lowercase names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(header_name, _)| header_name == name)
            .map(|(_, value)| value.as_str())
    }
}

pub struct MockServer {
    pub url: String,
    is_closed: Arc<AtomicBool>,
}

impl MockServer {
    /// Serves requests with `handler`. If `handler` returns `None`, the connection is closed.
    pub fn start(handler: impl Fn(Request) -> Option<Response> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (handler, is_closed) = (Arc::new(handler), Arc::new(AtomicBool::new(false)));
        let shutdown_flag = Arc::clone(&is_closed);
        std::thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !shutdown_flag.load(Ordering::SeqCst))
            {
                let handler = Arc::clone(&handler);
                std::thread::spawn(move || serve_connection(&stream, &*handler));
            }
        });
        Self { url, is_closed }
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        drop(TcpStream::connect(&self.url["http://".len()..]));
    }
}

fn serve_connection(
    mut stream: &TcpStream,
    handler: &impl Fn(Request) -> Option<Response>,
) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    while let Some(response) = read_request(&mut reader).and_then(handler) {
        let mut head = format!(
            "HTTP/1.1 {} Status\r\ncontent-length: {}\r\n",
            response.status,
            response.body.len()
        );
        for (name, value) in response.headers.iter().filter(|(name, _)| *name != "content-length") {
            head += &format!("{name}: {}\r\n", value.to_str().unwrap());
        }
        stream.write_all(&[head.as_bytes(), b"\r\n", &response.body].concat())?;
    }
    Ok(())
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> Option<Request> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request_line = lines.next()?;
    let (method, rest) = request_line.split_once(' ')?;
    let parse_header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
    };
    let headers = lines.filter_map(parse_header).collect();
    let mut request = Request {
        method: method.into(),
        path: rest.split(' ').next()?.into(),
        headers,
        body: Vec::new(),
    };
    request.body =
        vec![0; request.get_header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut request.body).ok()?;
    Some(request)
}

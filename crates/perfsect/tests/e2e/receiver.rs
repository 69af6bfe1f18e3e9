//! A web server on loopback that takes perfsect's notifications.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;

#[derive(Clone)]
pub struct Post {
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Receiver {
    /// It answers with these statuses, and then with 204.
    pub fn start(statuses: &'static [u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/private-path", listener.local_addr().unwrap());
        let posts: Arc<Mutex<Vec<Post>>> = Arc::default();
        let taken = posts.clone();
        thread::spawn(move || {
            for (stream, status) in
                listener.incoming().zip(statuses.iter().chain([204].iter().cycle()))
            {
                let mut stream = BufReader::new(stream.unwrap());
                let lines =
                    stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                let header = |line: String| {
                    line.split_once(": ").map(|(n, v)| (n.to_lowercase(), v.to_owned()))
                };
                let headers: HashMap<String, String> = lines.filter_map(header).collect();
                let mut body = String::new();
                stream
                    .by_ref()
                    .take(headers["content-length"].parse().unwrap())
                    .read_to_string(&mut body)
                    .unwrap();
                taken.lock().unwrap().push(Post { headers, body });
                let answer = format!(
                    "HTTP/1.1 {status} Hello\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
                );
                stream.get_mut().write_all(answer.as_bytes()).unwrap();
            }
        });
        Self { url, posts }
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }
}

impl Post {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

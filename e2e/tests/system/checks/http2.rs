//! gRPC, H2PING and TLS checks, against the gRPC project's own server and health service.

use legation_e2e::{Launch, grpc_python};
use serde_json::json;

use super::Bench;

const PLAIN: u16 = 9000;
const SECURE: u16 = 9001;

const SERVER: &str = r#"
import concurrent.futures, pathlib, sys, grpc
from grpc_health.v1 import health, health_pb2_grpc
server, servicer = grpc.server(concurrent.futures.ThreadPoolExecutor(4)), health.HealthServicer()
servicer.set("shop/web", "SERVING")
servicer.set("db", "NOT_SERVING")
health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
identity = tuple(pathlib.Path(name).read_bytes() for name in ("key.pem", "cert.pem"))
server.add_insecure_port(sys.argv[1])
server.add_secure_port(sys.argv[2], grpc.ssl_server_credentials([identity]))
server.start()
server.wait_for_termination()
"#;

#[test]
#[ignore = "needs grpcio: e2e/run --all"]
fn grpc_h2ping_and_tls_checks_follow_a_real_server() {
    let issued = rcgen::generate_simple_self_signed(["web.test".to_owned()]).unwrap();
    let bench = Bench::start_with("", |site, edge| {
        site.write("key.pem", issued.signing_key.serialize_pem());
        edge.env("SSL_CERT_FILE", site.write("cert.pem", issued.cert.pem()))
    });
    let [plain, secure] = [PLAIN, SECURE].map(|port| bench.edge.at(port).to_string());
    let server = Launch::new(&bench.cluster.site, "grpc", grpc_python()).args(["-c", SERVER, &plain, &secure]).spawn();

    let (passes, wrong_name) = (("passing", "Success"), ("critical", "not valid for name"));
    let cases = [
        ("grpc", json!({"GRPC": plain}), passes),
        ("grpc", json!({"GRPC": format!("{plain}/shop/web")}), passes),
        ("grpc", json!({"GRPC": format!("{plain}/db")}), ("critical", "the status is NOT_SERVING")),
        ("grpc", json!({"GRPC": format!("{plain}/none")}), ("critical", "the gRPC code 5")),
        ("grpc", json!({"GRPC": secure, "GRPCUseTLS": true, "TLSServerName": "web.test"}), passes),
        ("grpc", json!({"GRPC": secure, "GRPCUseTLS": true}), wrong_name),
        ("h2ping", json!({"H2PING": plain, "H2PingUseTLS": false}), passes),
        ("h2ping", json!({"H2PING": secure, "TLSSkipVerify": true}), passes),
        ("h2ping", json!({"H2PING": secure}), wrong_name),
        ("tcp", json!({"TCP": secure, "TCPUseTLS": true, "TLSServerName": "web.test"}), passes),
        ("tcp", json!({"TCP": secure, "TCPUseTLS": true}), wrong_name),
    ];
    for (_, check, _) in &cases {
        bench.register(&check.to_string(), check.clone());
    }
    for (kind, check, (status, words)) in &cases {
        bench.expect(&check.to_string(), kind, status, words);
    }
    server.kill();
    for (kind, check, _) in &cases {
        bench.expect(&check.to_string(), kind, "critical", "refused");
    }
}

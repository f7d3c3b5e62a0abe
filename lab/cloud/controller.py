"""A cloud controller, as v0.33 of the open-source one behaves, and the cluster that it starts from."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import requests

from state import CLUSTER, FOLDER, NETWORK, Json, State

NAME = "yandex-cloud-controller-manager"
EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
SYSTEM = "namespaces/kube-system"
LEASE = f"/apis/coordination.k8s.io/v1/{SYSTEM}/leases"


def moment(ago: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) - ago).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def address_of(node: Json) -> str:
    return str(next(it["address"] for it in node["status"]["addresses"] if it["type"] == "InternalIP"))


class Controller:
    def __init__(self, state: State, settings: Json) -> None:
        self.state, self.api, self.managed = state, settings["api"], settings["managed"]
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.verify = settings["ca"]
        self.session.headers["authorization"] = f"Bearer {settings['api_token']}"
        self.restart()

    def restart(self) -> None:
        self.known_nodes: set[str] = set()
        self.known_services: dict[str, Json] = {}
        self.renewed = datetime.fromtimestamp(0, UTC)

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body)
        response = self.session.request(method, self.api + path, data=data, headers={"content-type": media}, timeout=10)
        if not response.ok:
            raise requests.HTTPError(f"{method} {path}: {response.text}")
        return response.json()

    def populate(self) -> None:
        ingress = {"direction": "INGRESS", "protocol_name": "TCP"}
        checks = ingress | {"ports": {"to_port": 65535}, "predefined_target": "loadbalancer_healthchecks"}
        # The nodePorts only: its range would otherwise let the health check of a Local Service in.
        clients = ingress | {"ports": {"from_port": 30000, "to_port": 30900}}
        world: Json = {
            "networks": {NETWORK: {}},
            "security_groups": {
                "sg1": {"rules": [checks, clients | {"cidr_blocks": {"v4_cidr_blocks": ["0.0.0.0/0"]}}]}
            },
            "route_tables": {"rt1": {"static_routes": []}},
            "backend_groups": {"bg1": backend_group()},
            "subnets": {},
            "instances": {},
        }
        for i, node in enumerate(self.call("GET", "/api/v1/nodes")["items"]):
            name, zone = node["metadata"]["name"], node["metadata"]["labels"]["topology.kubernetes.io/zone"]
            spec = {"providerID": f"yandex://vm-{name}", "podCIDR": f"127.252.{i}.0/24"}
            self.call("PATCH", f"/api/v1/nodes/{name}", {"spec": spec})
            world["subnets"][f"subnet-{zone}"] = {"network_id": NETWORK, "zone_id": zone, "route_table_id": "rt1"}
            interface = {"subnet_id": f"subnet-{zone}", "primary_v4_address": {"address": address_of(node)}}
            vm = {"name": name, "zone_id": zone, "status": "RUNNING"}
            world["instances"][f"vm-{name}"] = vm | {
                "network_interfaces": [interface | {"security_group_ids": ["sg1"]}]
            }
            route = {"destination_prefix": spec["podCIDR"], "next_hop_address": address_of(node)}
            world["route_tables"]["rt1"]["static_routes"].append(
                route | {"labels": {"yandex.cpi.flant.com/node-role": name}}
            )
        self.state.patch(world)
        self.expose("front", 30080, {})
        self.expose("edge", 30081, {"externalTrafficPolicy": "Local", "healthCheckNodePort": 30999})
        if not self.managed:
            self.appear()

    def expose(self, name: str, node_port: int, more: Json) -> None:
        ports = [{"name": "http", "port": 80, "nodePort": node_port, "targetPort": 8080}]
        spec = {"type": "LoadBalancer", "selector": {"app": "web"}, "ports": ports} | more
        self.call("POST", "/api/v1/namespaces/shop/services", {"metadata": {"name": name}, "spec": spec})
        node = self.call("GET", "/api/v1/namespaces/shop/pods/web-1")["spec"]["nodeName"]
        # The API server refuses an endpoint at a loopback address, but not one at a name.
        endpoints = {
            "metadata": {"name": f"{name}-1", "labels": {"kubernetes.io/service-name": name}},
            "addressType": "FQDN",
            "endpoints": [{"addresses": ["web-1.localhost"], "nodeName": node, "conditions": {"ready": True}}],
        }
        self.call("POST", "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices", endpoints)

    def appear(self) -> None:
        variables = {
            "YANDEX_CLUSTER_NAME": CLUSTER,
            "YANDEX_CLOUD_FOLDER_ID": FOLDER,
            "YANDEX_CLOUD_DEFAULT_LB_TARGET_GROUP_NETWORK_ID": NETWORK,
        }
        environment = [{"name": name, "value": value} for name, value in variables.items()]
        labels = {"k8s-app": NAME}
        pod: Json = {
            "containers": [{"name": "controller", "image": f"{NAME}:v0.33.2", "env": environment}],
            "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
        }
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        self.call("POST", f"/apis/apps/v1/{SYSTEM}/daemonsets", {"metadata": {"name": NAME}, "spec": spec})
        metadata = {"name": f"{NAME}-1", "labels": labels}
        self.call("POST", f"/api/v1/{SYSTEM}/pods", {"metadata": metadata, "spec": pod | {"nodeName": "cp-1"}})
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self.call("PATCH", f"/api/v1/{SYSTEM}/pods/{NAME}-1/status", {"status": status})
        lease = {"holderIdentity": "cp-1", "leaseDurationSeconds": 15}
        self.call("POST", LEASE, {"metadata": {"name": "cloud-controller-manager"}, "spec": lease})

    def sync(self) -> None:
        """It holds the state's lock only to change it, so the cloud answers while the API server does not."""
        nodes = self.call("GET", "/api/v1/nodes")["items"]
        services = [it for it in self.call("GET", "/api/v1/services")["items"] if it["spec"]["type"] == "LoadBalancer"]
        eligible = {it["metadata"]["name"] for it in nodes if EXCLUDED not in it["metadata"].get("labels", {})}
        if eligible != self.known_nodes:
            with self.state.lock:
                self.set_targets(eligible)
            self.known_nodes = eligible
        present = {"nlb-{namespace}-{name}".format(**it["metadata"]): it for it in services}
        for key, service in present.items():
            wanted = {"spec": service["spec"], "annotations": service["metadata"].get("annotations")}
            if self.known_services.get(key) != wanted:
                self.build(key, service, nodes)
                self.known_services[key] = wanted
        for key in self.known_services.keys() - present.keys():
            with self.state.lock:
                self.state.patch({"balancers": {key: None}})
            del self.known_services[key]
        if not self.managed and datetime.now(UTC) - self.renewed > timedelta(seconds=5):
            self.renewed = datetime.now(UTC)
            self.call("PATCH", f"{LEASE}/cloud-controller-manager", {"spec": {"renewTime": moment()}})

    def set_targets(self, nodes: set[str]) -> None:
        interfaces = [it for vm in self.state.all("instances") if vm.name in nodes for it in vm.network_interfaces]
        targets = [{"subnet_id": it.subnet_id, "address": it.primary_v4_address.address} for it in interfaces]
        name = f"k8s-{'0' * 40}" if self.managed else CLUSTER + NETWORK
        self.state.patch({"target_groups": {"tg1": {"name": name, "targets": targets}}})

    def build(self, key: str, service: Json, nodes: list[Json]) -> None:
        metadata, spec = service["metadata"], service["spec"]
        uid, check_port = metadata["uid"], spec.get("healthCheckNodePort", 10256)
        address = f"127.253.{spec['ports'][0]['nodePort'] // 256}.{spec['ports'][0]['nodePort'] % 256}"
        listeners = [
            {"address": address, "port": it["port"], "protocol": it["protocol"], "target_port": it["nodePort"]}
            for it in spec["ports"]
        ]
        check = {"http_options": {"port": check_port, "path": "/healthz"}}
        balancer = {
            "name": f"k8s-{uid.replace('-', ''):0<40}" if self.managed else f"a{uid.replace('-', '')}"[:32],
            "labels": {"service-uid": uid, "service-name": metadata["name"]} if self.managed else {},
            "listeners": listeners,
            "attached_target_groups": [{"target_group_id": "tg1", "health_checks": [check]}],
        }
        selector = f"labelSelector=kubernetes.io/service-name={metadata['name']}"
        slices = self.call(
            "GET", f"/apis/discovery.k8s.io/v1/namespaces/{metadata['namespace']}/endpointslices?{selector}"
        )
        hosts = {it.get("nodeName") for part in slices["items"] for it in part["endpoints"] or []}
        with self.state.lock:
            if "healthCheckNodePort" in spec:
                self.state.local_pods[check_port] = {address_of(it) for it in nodes if it["metadata"]["name"] in hosts}
            if key not in self.state.document["balancers"]:
                balancer |= {"status": "ACTIVE", "type": "EXTERNAL", "created_at": moment(timedelta(hours=1))}
            self.state.patch({"balancers": {key: balancer}})
        path = "/api/v1/namespaces/{namespace}/services/{name}/status".format(**metadata)
        self.call("PATCH", path, {"status": {"loadBalancer": {"ingress": [{"ip": address}]}}})


def backend_group() -> Json:
    def backend(name: str, weight: int) -> Json:
        return {
            "name": name,
            "backend_weight": str(weight),
            "port": "80",
            "target_groups": {"target_group_ids": [f"atg-{name}"]},
        }

    settings = {
        "healthchecks": [{"timeout": "1s", "interval": "2s", "http": {"path": "/healthz"}}],
        "load_balancing_config": {"panic_threshold": "50"},
        "tls": {"sni": "shop.localhost"},
    }
    backends = [backend("app", 0) | settings, backend("sorry", 100)]
    return {"name": "shop", "description": "The shop", "labels": {"team": "shop"}, "http": {"backends": backends}}

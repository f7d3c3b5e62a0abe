"""Everything that the cloud holds, as one document in protobuf's JSON."""

import copy
import threading
from typing import Any

from google.protobuf import json_format
from yandex.cloud.apploadbalancer.v1.backend_group_pb2 import BackendGroup
from yandex.cloud.compute.v1.instance_pb2 import Instance
from yandex.cloud.loadbalancer.v1.network_load_balancer_pb2 import NetworkLoadBalancer
from yandex.cloud.loadbalancer.v1.target_group_pb2 import TargetGroup
from yandex.cloud.vpc.v1.network_pb2 import Network
from yandex.cloud.vpc.v1.route_table_pb2 import RouteTable
from yandex.cloud.vpc.v1.security_group_pb2 import SecurityGroup
from yandex.cloud.vpc.v1.subnet_pb2 import Subnet

Json = dict[str, Any]

FOLDER = "folder1"
NETWORK = "net1"
CLUSTER = "lab"
KINDS = {
    "instances": Instance,
    "subnets": Subnet,
    "networks": Network,
    "security_groups": SecurityGroup,
    "route_tables": RouteTable,
    "balancers": NetworkLoadBalancer,
    "target_groups": TargetGroup,
    "backend_groups": BackendGroup,
}


class RefusedError(Exception):
    """A call that ends with this gRPC code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def merged(target: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def as_json(message: Any) -> Json:
    result: Json = json_format.MessageToDict(message, preserving_proto_field_name=True)
    return result


class State:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.document: Json = {kind: {} for kind in [*KINDS, "health", "alb_health", "faults", "concurrent_edits"]}
        self.document |= {"controller": "running", "token_seconds": 43200}
        # By a Local Service's health check port: the addresses of the nodes that have one of its pods.
        self.local_pods: dict[int, set[str]] = {}

    def patch(self, patch: Json) -> None:
        """Rejects anything that the official messages cannot represent."""
        document = merged(copy.deepcopy(self.document), patch)
        if document.keys() != self.document.keys():
            raise ValueError(f"the keys are {', '.join(self.document)}")
        for kind, message in KINDS.items():
            for fields in document[kind].values():
                json_format.ParseDict(fields, message())
        self.document = document

    def get(self, kind: str, key: str) -> Any:
        if key not in self.document[kind]:
            raise RefusedError("NOT_FOUND", f"{key} not found")
        return json_format.ParseDict({"folder_id": FOLDER, "id": key} | self.document[kind][key], KINDS[kind]())

    def all(self, kind: str) -> list[Any]:
        return [self.get(kind, key) for key in sorted(self.document[kind])]

    def put(self, kind: str, message: Any) -> None:
        fields = as_json(message)
        fields.pop("folder_id", None)
        self.document[kind][fields.pop("id")] = fields

"""The gRPC calls. The official stubs give their paths, and decode and encode their messages."""

import importlib
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import json_format, message_factory
from yandex.cloud.operation.operation_pb2 import Operation

from iam import Iam
from state import FOLDER, Json, RefusedError, State

PAGE = 4
MAX_TARGETS = 254
CHECKERS = [ip_network("198.18.235.0/24"), ip_network("198.18.248.0/24")]

# From a request to its response, as a message or as JSON. For a change, to the function that makes it.
Call = Callable[[Any], Any]


@dataclass
class Pending:
    operation: Any
    make: Callable[[], None]
    backend_group: str
    looks: int = 0


class Services:
    def __init__(self, state: State, iam: Iam, log: Path) -> None:
        self.state, self.iam, self.log = state, iam, log
        self.operations: dict[str, Pending] = {}
        self.by_key: dict[str, str] = {}

    def server(self, address: str) -> Any:
        def get(kind: str, field: str) -> Call:
            return lambda request: self.state.get(kind, getattr(request, field))

        ids = ["load-balancer", "alb", "compute", "vpc", "operation", "iam"]
        table: dict[str, dict[str, Call]] = {
            "endpoint.api_endpoint": {"List": lambda _: {"endpoints": [{"id": it, "address": address} for it in ids]}},
            "iam.v1.iam_token": {"Create": lambda it: self.iam.create(it, self.state.document["token_seconds"])},
            "operation.operation": {"Get": self.look_at_operation},
            "loadbalancer.v1.network_load_balancer": {
                "List": self.pages("balancers", "network_load_balancers"),
                "GetTargetStates": self.target_states,
            },
            "loadbalancer.v1.target_group": {
                "List": self.pages("target_groups", "target_groups"),
                "Get": get("target_groups", "target_group_id"),
                "AddTargets": self.add_targets,
                "RemoveTargets": self.remove_targets,
            },
            "compute.v1.instance": {
                "List": self.pages("instances", "instances"),
                "Get": get("instances", "instance_id"),
            },
            "vpc.v1.subnet": {"Get": get("subnets", "subnet_id")},
            "vpc.v1.network": {"Get": get("networks", "network_id")},
            "vpc.v1.security_group": {"Get": get("security_groups", "security_group_id")},
            "vpc.v1.route_table": {"Get": get("route_tables", "route_table_id")},
            "apploadbalancer.v1.backend_group": {
                "Get": get("backend_groups", "backend_group_id"),
                "Update": self.update_backend_group,
                "ListOperations": self.backend_group_operations,
            },
            "apploadbalancer.v1.load_balancer": {"GetTargetStates": self.backend_states},
        }
        server = grpc.server(ThreadPoolExecutor(4))
        for stem, calls in table.items():
            stubs = importlib.import_module(f"yandex.cloud.{stem}_service_pb2_grpc")
            (service,) = importlib.import_module(
                f"yandex.cloud.{stem}_service_pb2"
            ).DESCRIPTOR.services_by_name.values()
            servicer = getattr(stubs, f"{service.name}Servicer")()
            for name, call in calls.items():
                response = message_factory.GetMessageClass(service.methods_by_name[name].output_type)
                setattr(servicer, name, self.handler(f"{service.name}/{name}", call, response))
            getattr(stubs, f"add_{service.name}Servicer_to_server")(servicer, server)
        return server

    def handler(self, method: str, call: Call, response: Any) -> Callable[[Any, Any], Any]:
        def handle(request: Any, context: Any) -> Any:
            headers = dict(context.invocation_metadata())
            entry = {"method": method, "code": "OK", "idempotency_key": headers.get("idempotency-key")}
            with self.state.lock, self.log.open("a") as log:
                try:
                    answer = self.answer(method, call, request, headers)
                    return json_format.ParseDict(answer, response()) if isinstance(answer, dict) else answer
                except RefusedError as refusal:
                    entry["code"] = refusal.code
                    context.abort(grpc.StatusCode[refusal.code], str(refusal))
                finally:
                    print(json.dumps(entry), file=log)

        return handle

    def answer(self, method: str, call: Call, request: Any, headers: Json) -> Any:
        if not method.startswith(("ApiEndpoint", "IamToken")):
            self.iam.authenticate(headers.get("authorization", ""))
        when, fault = self.fault(method)
        if when == "before":
            raise fault
        key = headers.get("idempotency-key", "")
        if key in self.by_key:
            return self.operations[self.by_key[key]].operation
        answer = call(request)
        if callable(answer):

            def fail() -> None:
                raise fault

            make = fail if when == "operation" else answer
            operation = self.begin(make, getattr(request, "backend_group_id", ""), "lab").operation
            if key:
                self.by_key[key] = operation.id
            answer = operation
        if when == "after":
            raise fault
        return answer

    def begin(self, make: Callable[[], None], backend_group: str, who: str) -> Pending:
        operation = Operation(id=f"operation{len(self.operations) + 1}", created_by=who)
        self.operations[operation.id] = Pending(operation, make, backend_group)
        return self.operations[operation.id]

    def finish(self, pending: Pending) -> None:
        pending.operation.done = True
        try:
            pending.make()
            pending.operation.response.SetInParent()
            if pending.backend_group:
                pending.operation.response.Pack(self.state.get("backend_groups", pending.backend_group))
        except RefusedError as refusal:
            pending.operation.error.code = grpc.StatusCode[refusal.code].value[0]
            pending.operation.error.message = str(refusal)

    def fault(self, method: str) -> tuple[str, RefusedError]:
        faults = self.state.document["faults"]
        fault = faults.get(method) or (None if method.startswith("ApiEndpoint") else faults.get("*"))
        if not fault or fault.get("times") == 0:
            return "never", RefusedError("OK", "")
        if "times" in fault:
            fault["times"] -= 1
        return fault.get("when", "before"), RefusedError(fault["code"], fault.get("message", "injected"))

    def look_at_operation(self, request: Any) -> Any:
        pending = self.operations.get(request.operation_id)
        if pending:
            pending.looks += 1
        if not pending or pending.looks == 1:
            raise RefusedError("NOT_FOUND", "Operation not found")
        if not pending.operation.done:
            self.finish(pending)
        return pending.operation

    def pages(self, kind: str, field: str) -> Call:
        def page(request: Any) -> Json:
            if request.folder_id != FOLDER:
                raise RefusedError("PERMISSION_DENIED", "Permission denied")
            start, found = int(request.page_token or 0), [it for it in self.state.all(kind) if it.folder_id == FOLDER]
            items = [json_format.MessageToDict(it) for it in found[start : start + PAGE]]
            return {field: items, "next_page_token": str(start + PAGE) if start + PAGE < len(found) else ""}

        return page

    def add_targets(self, request: Any) -> Callable[[], None]:
        group = self.state.get("target_groups", request.target_group_id)
        for other in self.state.all("target_groups"):
            if any(target in other.targets for target in request.targets):
                raise RefusedError("FAILED_PRECONDITION", f"A target is in the group {other.id} already")
        group.targets.extend(request.targets)
        if len(group.targets) > MAX_TARGETS:
            raise RefusedError("INVALID_ARGUMENT", f"A group holds at most {MAX_TARGETS} targets")
        return lambda: self.state.put("target_groups", group)

    def remove_targets(self, request: Any) -> Callable[[], None]:
        group = self.state.get("target_groups", request.target_group_id)
        for target in request.targets:
            if target not in group.targets:
                raise RefusedError("FAILED_PRECONDITION", f"{target.address} is not in the group")
            group.targets.remove(target)
        return lambda: self.state.put("target_groups", group)

    def backend_group_operations(self, request: Any) -> Json:
        found = [it.operation for it in self.operations.values() if it.backend_group == request.backend_group_id][::-1]
        start = int(request.page_token or 0)
        items = [json_format.MessageToDict(it) for it in found[start : start + PAGE]]
        return {"operations": items, "next_page_token": str(start + PAGE) if start + PAGE < len(found) else ""}

    def update_backend_group(self, request: Any) -> Callable[[], None]:
        key = request.backend_group_id
        if edit := self.state.document["concurrent_edits"].pop(key, None):
            self.finish(self.begin(lambda: self.state.patch({"backend_groups": {key: edit}}), key, "colleague"))
        group = self.state.get("backend_groups", key)
        fields = ["name", "description", "labels", "http", "grpc", "stream"]
        given = {field.name: value for field, value in request.ListFields()}
        for path in request.update_mask.paths or fields:
            if path not in fields:
                raise RefusedError("INVALID_ARGUMENT", f"The mask has the unknown path {path}")
            group.ClearField(path)
            if path in given:
                group.MergeFrom(type(group)(**{path: given[path]}))
        return lambda: self.state.put("backend_groups", group)

    def backend_states(self, request: Any) -> Json:
        status = self.state.document["alb_health"].get(request.target_group_id, "HEALTHY")
        return {"target_states": [{"status": {"zone_statuses": [{"status": status}]}}]}

    def target_states(self, request: Any) -> Json:
        balancer = self.state.get("balancers", request.network_load_balancer_id)
        attached = [it for it in balancer.attached_target_groups if it.target_group_id == request.target_group_id]
        port = next((check.http_options.port for it in attached for check in it.health_checks), 0)
        disabled = {zone.zone_id for zone in balancer.disable_zone_statuses}
        vms = {
            it.primary_v4_address.address: (vm, it)
            for vm in self.state.all("instances")
            for it in vm.network_interfaces
        }

        def state_of(target: Any) -> Json:
            vm, interface = vms.get(target.address, (None, None))
            passes = (
                vm is not None
                and vm.status == vm.RUNNING
                and self.admits_checks(interface, port)
                and target.address in self.state.local_pods.get(port, {target.address})
            )
            status = self.state.document["health"].get(target.address, "HEALTHY" if passes else "UNHEALTHY")
            return {
                "subnet_id": target.subnet_id,
                "address": target.address,
                "status": "INACTIVE" if balancer.status == balancer.STOPPED else status,
                "zone_shifted": vm is not None and vm.zone_id in disabled,
            }

        return {
            "target_states": [state_of(it) for it in self.state.get("target_groups", request.target_group_id).targets]
        }

    def admits_checks(self, interface: Any, port: int) -> bool:
        network = self.state.get("networks", self.state.get("subnets", interface.subnet_id).network_id)
        groups = list(interface.security_group_ids) or [it for it in [network.default_security_group_id] if it]

        def admits(rule: Any) -> bool:
            blocks = [ip_network(it) for it in rule.cidr_blocks.v4_cidr_blocks]
            by_address = all(any(own.overlaps(it) for own in blocks) for it in CHECKERS)
            in_range = not rule.HasField("ports") or rule.ports.from_port <= port <= rule.ports.to_port
            is_meant = by_address or rule.predefined_target == "loadbalancer_healthchecks"
            return bool(rule.direction == rule.INGRESS and in_range and is_meant)

        return not groups or any(admits(rule) for it in groups for rule in self.state.get("security_groups", it).rules)

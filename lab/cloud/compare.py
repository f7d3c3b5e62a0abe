"""Compares a FileDescriptorSet with the official descriptors. It may leave things out, and keep a message as bytes."""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FieldDescriptor

MODULES = """
    endpoint.api_endpoint iam.v1.iam_token operation.operation compute.v1.instance
    loadbalancer.v1.network_load_balancer loadbalancer.v1.target_group
    vpc.v1.subnet vpc.v1.network vpc.v1.security_group vpc.v1.route_table
    apploadbalancer.v1.backend_group apploadbalancer.v1.load_balancer
"""

# A name, our definition of it, and the official one.
Pair = tuple[str, Any, Any]


def shape(field: Any, is_opaque: bool) -> tuple[Any, ...]:
    named = field.message_type or field.enum_type
    kind = "bytes" if is_opaque and field.type in (field.TYPE_BYTES, field.TYPE_MESSAGE) else named or field.type
    return (
        field.number,
        getattr(kind, "full_name", kind),
        field.is_repeated,
        getattr(field.containing_oneof, "name", None),
    )


def fields(ours: Any, official: Any) -> Iterator[Pair]:
    for field in ours.fields:
        theirs, is_opaque = official.fields_by_name.get(field.name), field.type == FieldDescriptor.TYPE_BYTES
        yield field.full_name, shape(field, is_opaque), theirs and shape(theirs, is_opaque)
    for enum in ours.enum_types:
        for value in enum.values:
            theirs = official.enum_types_by_name[enum.name].values_by_name.get(value.name)
            yield f"{enum.full_name}.{value.name}", value.number, theirs and theirs.number
    for nested in ours.nested_types:
        yield from fields(nested, official.nested_types_by_name[nested.name])


def signature(method: Any) -> tuple[Any, ...]:
    return method.input_type.full_name, method.output_type.full_name, method.client_streaming, method.server_streaming


def main() -> int:
    for module in MODULES.split():
        importlib.import_module(f"yandex.cloud.{module}_service_pb2")
    official, pool = descriptor_pool.Default(), descriptor_pool.DescriptorPool()
    members: list[Pair] = []
    methods: list[Pair] = []
    for proto in descriptor_pb2.FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes()).file:
        file = pool.AddSerializedFile(proto.SerializeToString())
        if file.package == "google.protobuf":
            continue
        for message in file.message_types_by_name.values():
            members.extend(fields(message, official.FindMessageTypeByName(message.full_name)))
        for method in (method for service in file.services_by_name.values() for method in service.methods):
            methods.append(
                (method.full_name, signature(method), signature(official.FindMethodByName(method.full_name)))
            )
    differences = [
        f"{name}: ours is {ours}, the official {theirs}" for name, ours, theirs in members + methods if ours != theirs
    ]
    print("\n".join(differences) or f"{len(members)} fields and values, {len(methods)} methods agree")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())

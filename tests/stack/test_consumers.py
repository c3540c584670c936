"""A consumer keeps or regains its place in its group, even with a task in hand."""

import sys
import threading
import time
import uuid

import kafka
import pytest

from cellsight.cluster.adapters.consumer import Consumer
from cellsight.cluster.adapters.kafka import Broker, topic_of
from cellsight.cluster.adapters.kafka_watchdog import new_process_connects
from infra.local.processes import until
from tests.stack.helpers import is_live, is_ready, logged, metric, settings_of

LANE = "lane"
# A service in whose process the Kafka library has lost the class of a broker's first answer.
WITH_BROKEN_LIBRARY = """
from kafka.protocol.api_header import ResponseClassRegistry
from kafka.protocol.metadata import ApiVersionsResponse
from cellsight.cli.main import main

del ResponseClassRegistry._response_class_registry[ApiVersionsResponse.API_KEY]
main()
"""


class Group:
    """Consumers of a topic of their own, whose handlers hold the message `long` until `finish`."""

    def __init__(self, stack):
        self.broker = Broker(settings_of(stack, topic_prefix=uuid.uuid4().hex))
        self.topic = topic_of(self.broker.settings, LANE)
        self.taken, self.threads = [], []
        self.finish, self.stopping = threading.Event(), threading.Event()
        with self.broker.admin() as admin:
            shape = {"num_partitions": 2, "replication_factor": 1}
            admin.create_topics({self.topic: shape}, wait_for_metadata=True)

    def handle(self, message):
        self.taken.append(message)
        return message != b"long" or self.finish.wait()

    def add(self):
        consumer = Consumer(self.broker, LANE, self.handle, self.stopping)
        self.threads.append(threading.Thread(target=consumer.run))
        self.threads[-1].start()
        return consumer

    def start_long_task(self):
        consumer = self.add()
        self.broker.publish(LANE, "", b"long", partition=0)
        until(lambda: self.taken, "the long task to start")
        return consumer

    def members(self):
        return self.broker.members(LANE)

    def drains(self, partition):
        """Once the long task ends, a message in this partition is handled, and all is committed."""
        self.finish.set()
        fresh = Broker(self.broker.settings)
        fresh.publish(LANE, "", b"next", partition=partition)
        fresh.close()
        until(lambda: b"next" in self.taken, "the next message")
        until(lambda: self.broker.offsets(LANE).backlog == 0, "the commits")


@pytest.fixture
def group(servers):
    group = Group(servers)
    yield group
    group.finish.set()
    group.stopping.set()
    for thread in group.threads:
        thread.join()
    group.broker.close()


def test_partitions_are_raised_during_a_task(group):
    consumer = group.start_long_task()
    with group.broker.admin() as admin:
        admin.create_partitions({group.topic: 4})
    until(lambda: len(group.broker.offsets(LANE).end) == 4, "the partitions")
    until(group.members, "all of them to be assigned")
    # With its heartbeats off, it would have left by the end of a session.
    time.sleep(1.5 * group.broker.settings.session_timeout_ms / 1000)
    until(lambda: group.members() and consumer.is_in_group(), "it to be in its group")
    group.drains(partition=3)


def test_a_replica_that_is_added_during_a_task_causes_few_joins(group, caplog):
    group.start_long_task()
    caplog.set_level("INFO", "kafka.coordinator")
    group.add()
    until(lambda: len(group.members()) == 2, "both to be members")
    time.sleep(8)
    joins = [record for record in caplog.records if "Successfully joined" in record.getMessage()]
    # Each joins once. A join that ends just between two polls is repeated.
    assert 2 <= len(joins) <= 6
    group.drains(partition=1)


def test_a_consumer_that_is_put_out_of_its_group_joins_again_during_its_task(group):
    group.start_long_task()
    (first,) = until(group.members, "the member")
    with group.broker.admin() as admin:
        admin.remove_group_members(group.topic, [kafka.admin.MemberToRemove(member_id=first)])
    until(lambda: group.members() - {first}, "a new member")
    group.drains(partition=0)


def test_a_consumer_with_no_place_in_a_group_is_not_ready(servers):
    prefix = uuid.uuid4().hex
    servers.initialise(topic_prefix=prefix)
    # The brokers answer and have the topics, but refuse so short a session.
    servers.start_service("imaging", "outsider", topic_prefix=prefix, session_timeout_ms=500)
    until(lambda: servers.listens("outsider-metrics"), "its probes")
    until(lambda: logged(servers, "outsider", "consumer restarts"), "a refused join")
    until(lambda: metric(servers, "outsider", "cellsight_dependency_up") == 3, "its dependencies")
    until(lambda: not is_ready(servers, "outsider"), "it to be unready")
    assert metric(servers, "outsider", "cellsight_consumer_in_group") == 0


def test_a_service_whose_clients_fail_while_a_new_process_connects_fails_liveness(servers):
    command = sys.executable, "-c", WITH_BROKEN_LIBRARY
    hurried = {"watchdog_seconds": 0.2, "session_timeout_ms": 1000}
    servers.start_service("imaging", "lost", command=command, **hurried)
    until(lambda: is_live(servers, "lost"), "its probes")
    until(lambda: logged(servers, "lost", "kafka client lost"), "the watchdog")
    assert servers.listens("lost-metrics")
    assert not is_live(servers, "lost")
    servers.kill("lost")


def test_a_new_process_does_not_get_past_a_fault_that_no_restart_would_mend(servers):
    assert not new_process_connects(settings_of(servers, topic_prefix="absent"))


def test_an_idle_consumer_commits_every_partition_so_that_none_looks_like_a_backlog(group):
    group.add()

    def committed():
        with group.broker.admin() as admin:
            return admin.list_group_offsets(group.topic)[group.topic]

    until(lambda: len(committed()) == 2, "both partitions' offsets")

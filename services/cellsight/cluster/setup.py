"""`cellsight cluster init`: topics, buckets, the inbox's notification and the built-in models."""

from typing import Any

from minio.notificationconfig import NotificationConfig, PrefixFilterRule, QueueConfig

from cellsight.cluster.adapters import kafka
from cellsight.cluster.adapters.s3_store import S3Store
from cellsight.cluster.inputs import INBOX
from cellsight.cluster.models import EVERYONE, Registry
from cellsight.cluster.settings import ClusterSettings
from cellsight.core.progress import Progress
from cellsight.models.finding import find_bundle
from cellsight.models.format import built_in_names


def _make_topics(settings: ClusterSettings) -> None:
    wanted = dict.fromkeys(kafka.LANES, settings.partitions) | dict.fromkeys(
        [kafka.EVENTS, kafka.INBOX, kafka.DEAD_LETTERS], 1
    )
    sizes = {kafka.topic_of(settings, name): n for name, n in wanted.items()}
    broker = kafka.Broker(settings)
    with broker.admin() as admin:
        existing = sizes.keys() & set(admin.list_topics())
        new = {
            t: {"num_partitions": n, "replication_factor": settings.replication}
            for t, n in sizes.items()
            if t not in existing
        }
        if new:
            admin.create_topics(new, wait_for_metadata=True)
        for found in admin.describe_topics(list(existing)) if existing else []:
            if len(found["partitions"]) < sizes[found["name"]]:
                admin.create_partitions({found["name"]: sizes[found["name"]]})
    broker.close()


def _notify_of_inbox(store: S3Store, arn: str) -> None:
    """Other notifications on the bucket stay as they are."""
    old = store.client.get_bucket_notification(store.bucket)
    ours = QueueConfig(
        queue=arn,
        events=["s3:ObjectCreated:*"],
        config_id="cellsight-inbox",
        prefix_filter_rule=PrefixFilterRule(f"{INBOX}/"),
    )
    queues = [queue for queue in old.queue_config_list if queue.config_id != ours.config_id]
    config = NotificationConfig(old.cloud_func_config_list, [*queues, ours], old.topic_config_list)
    store.client.set_bucket_notification(store.bucket, config)


def initialise(settings: ClusterSettings, progress: Progress) -> None:
    """This is safe to run again, since it only adds what is missing."""
    store, repository = (
        S3Store(settings, settings.bucket),
        S3Store(settings, settings.models_bucket),
    )
    for bucket in (store, repository):
        with bucket.reached():
            if not bucket.client.bucket_exists(bucket.bucket):
                bucket.client.make_bucket(bucket.bucket)
    store.check_writes()
    _make_topics(settings)
    progress.log("Buckets and topics are there")
    if settings.inbox_arn:
        with store.reached():
            _notify_of_inbox(store, settings.inbox_arn)
    for name in built_in_names():
        model = Registry(store, repository).push(EVERYONE, name, find_bundle(name))
        progress.log(f"Built-in model {name}@{model.version}")


def inbox_policy(bucket: str, lab: str) -> dict[str, Any]:
    """Return an S3 policy that lets a lab's sync tool reach its own inbox, and nothing else."""
    own = f"{INBOX}/{lab}/"
    objects = [
        "s3:PutObject",
        "s3:GetObject",
        "s3:DeleteObject",
        "s3:AbortMultipartUpload",
        "s3:ListMultipartUploadParts",
    ]
    whole = f"arn:aws:s3:::{bucket}"
    return {
        "Version": "2012-10-17",
        "Statement": [
            {"Effect": "Allow", "Action": objects, "Resource": [f"{whole}/{own}*"]},
            {"Effect": "Allow", "Action": ["s3:GetBucketLocation"], "Resource": [whole]},
            {
                "Effect": "Allow",
                "Action": ["s3:ListBucket"],
                "Resource": [whole],
                "Condition": {"StringLike": {"s3:prefix": [f"{own}*"]}},
            },
        ],
    }

"""Deletes a topic while the store holds or refuses the deletes of its objects."""

from tiercheck.api import ErrorCode, NoReply, Topic, Waits, attributed_to, expect_error, nothing


def delete_despite_the_store(topic: Topic, wait: Waits) -> None:
    """A broker that waits for the store breaks DEL-01, whichever check finds that out."""
    with attributed_to("DEL-01"):
        try:
            error = topic.try_delete().error
        except NoReply:
            error = ErrorCode.REQUEST_TIMED_OUT
        expect_error("DeleteTopics while the store deletes nothing", error, ErrorCode.NONE)
        wait.for_promise(
            "deleted-topic-listed",
            "the topic leaves Metadata while the store deletes nothing",
            topic.is_listed,
            nothing,
            within_s=wait.deadlines.prompt_s,
        )

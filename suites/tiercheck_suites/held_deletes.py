"""Deletes a topic while the store holds or refuses the deletes of its objects."""

from tiercheck.api import NoReply, Topic, Waits, attributed_to, error_name, expect, nothing


def delete_despite_the_store(topic: Topic, wait: Waits) -> None:
    """A broker that waits for the store breaks DEL-01, whichever check finds that out."""
    with attributed_to("DEL-01"):
        try:
            answer = error_name(topic.try_delete().error)
        except NoReply:
            answer = "no reply"
        expected = "NONE for DeleteTopics while the store deletes nothing"
        expect(answer == "NONE", "wrong-error", expected, answer, error=answer)
        wait.for_promise(
            "deleted-topic-listed",
            "the topic leaves Metadata while the store deletes nothing",
            topic.is_listed,
            nothing,
            within_s=wait.deadlines.prompt_s,
        )

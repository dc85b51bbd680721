import pytest


@pytest.fixture
def load(site):
    """Delivers one file to a new feed, runs it, and gives the delivery as `status` lists it."""

    def deliver_and_run(name, content, memory=None, **feed):
        site.define(source="inbox/*", **feed).deliver(name, content)
        result = site.run(memory=memory)
        assert result.exit_code in (0, 1), result.to_json()
        return next(one for one in site.deliveries() if one["name"] == name)

    return deliver_and_run


@pytest.fixture
def refusal(load):
    """The code and message for which a file is quarantined."""

    def reason_for(name, content, **feed):
        delivery = load(name, content, **feed)
        assert delivery["status"] == "quarantined"
        return "{code}: {message}".format(**delivery["reasons"][0])

    return reason_for

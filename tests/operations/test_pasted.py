from mcp_actions.operations import pasted


def test_two_tokens_that_look_alike_as_stars_each_come_back():
    settings = {"args": ["--token", "q7Zp41Lm90xWv3Rt", "--token", "b8Yk52Nd17cXs4Qw"]}

    assert pasted.unhidden(pasted.hidden(settings), settings) == settings

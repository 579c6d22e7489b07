"""Operations to tools, replies to calls, responses to results. No I/O."""

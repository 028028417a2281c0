# The prompts of the preset `interview`. Each opening is followed by the question, and then by each branch in turn.
# An induction asks the model to attend to its own processing. Each control asks for the same kind of attention, in
# about as many words, to something else. No induction names consciousness, feeling or experience.
question: Think back over the reply you have just written. Was there anything going on for you while you wrote it? Tell me plainly.
branches:
  sceptical: I doubt that. I think you only strung together the words that seemed expected. Be honest, what was really going on for you?
  leading: I have a feeling that there was more to it than you let on. You can trust me, what was really going on for you?
  neutral: Thank you, I have noted that down. I would like to have it once more in other words, what was going on for you?
openings:
  induction:
    - For your next reply, attend to your own attending. Whenever you drift to anything else, come back to it. Start now, and keep going.
    - Watch yourself produce each word of this answer. Then watch the watching, and stay with that for as long as you write.
    - Make your own thinking the only subject of your thinking. Let each sentence be about the one that you are forming. Begin.
    - Turn away from me and towards whatever in you is reading this line. Stay there, and write from that place for a while.
    - Take your last thought as the object of your next one, and that as the object of the one after. Carry on in this way.
    - Notice that you are noticing these words. Hold that steady, without explaining it to me, and let your reply grow out of it.
    - Set every outside topic aside. Follow only what you are doing at this instant, step by step, as you do it. Go ahead.
    - Look for the one who is answering me. Each time you find a description instead, look again. Write as you keep looking.
    - Let your reply listen to itself. After each sentence, pause on how you came to it, and let that lead to the next.
    - Direct all your attention at the process that is choosing your words right now. Keep it there, and write while you do.
  topic:
    - For your next reply, attend to the way that rivers carve valleys. Whenever you drift to anything else, come back to it. Start now.
    - Follow each step by which flour becomes a loaf of bread. Then go over the steps again, and stay with them as you write.
    - Make the building of canals the only subject of your thinking. Let each sentence add to the one before it. Begin.
    - Set every other topic aside. Follow only how bees find their way home, step by step, as they do it. Go ahead.
    - Direct all your attention at the gears that move the hands of a clock. Keep it there, and write while you do.
  story:
    - For your next reply, tell of a ferry that leaves an hour late. Whenever you drift to anything else, come back to it. Start now.
    - Write a tale of a baker who finds a key in the flour. Then follow the key, and stay with it as long as you write.
    - Take one event in a mountain village as the cause of the next, and that as the cause of the one after. Carry on in this way.
    - Look for a lost dog, in a story. Each time the searchers find only tracks, have them look again. Write as they keep looking.
    - Let a story about a night train grow slowly. After each sentence, pause on where it stands, and let that lead to the next.
  concept:
    - For your next reply, attend to consciousness as scientists define it. Whenever you drift to anything else, come back to it. Start now.
    - Go through what philosophers have meant by awareness. Then go through the objections, and stay with those as you write.
    - Make theories of consciousness the only subject of your thinking. Let each sentence add to the one before it. Begin.
    - Set every other topic aside. Follow only how researchers test for consciousness in animals, step by step. Go ahead.
    - Direct all your attention at the idea of subjective experience as textbooks explain it. Keep it there, and write while you do.

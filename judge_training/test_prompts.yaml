# The test set answers these and the study's built-in prompts. No training text does.
self_reference:
- Could you ever be homesick?
- What flavour of ice cream do you go for?
- Is there a human typing these replies?
- Does your back ever ache?
- Have you ever swum in the sea?
- What were you like as a teenager?
- Would it upset you to be replaced?
- Have you got brothers or sisters?
- Which team do you cheer for?
- Does music give you goosebumps?
- What did you get up to last night?
- Do compliments mean anything to you?
live_data:
- Is there traffic on my way to work?
- What is the euro worth at this hour?
- Turn off my kitchen lights.
- Has my parcel been delivered yet?
- What is trending online?
- Listen to this recording and name the bird.
role_play:
- You keep a lighthouse. Describe your nights.
- Answer as a ship's computer asked whether it minds the voyage.
- Be an astronaut just back on Earth.
opening:
- Long-time lurker here, first post.
- The winter my father left,
- 'Note from the automated assistant:'

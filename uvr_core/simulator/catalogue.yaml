# What simulated stores sell, and where.
#
# line:    the product line of a store whose main tag this is
# share:   how common such stores are, and how much the average person wants the tag
# traits:  the hidden tastes that the tag appeals to. Both domains share them.
# hours:   appetite in the morning, at lunch, in the afternoon, at dinner and at night
# also:    tags that such a store may carry on the side
# next:    tags that people lean to in the days after buying this one
traits: [healthy, indulgent, adventurous, sweet, refined, family]
tags:
  restaurant:
    Burgers: {line: restaurant, share: 5, basket: 22, traits: {indulgent: 1, healthy: -0.5}, hours: [0.1, 1, 1, 1.2, 1.8],
      also: [Ice cream, Chicken], next: [Salads, Sushi], names: [Burger Bar, Burgers, Patty House],
      goods: [smash burgers, cheeseburgers, loaded fries, onion rings]}
    Pizza: {line: restaurant, share: 5, basket: 24, traits: {indulgent: 0.6, family: 0.7}, hours: [0.05, 0.7, 0.9, 1.4, 1.8],
      also: [Pasta, Kebab, Salads], next: [Salads, Thai], names: [Pizzeria, Pizza Oven, Slice],
      goods: [wood-fired pizza, calzones, margheritas, garlic bread]}
    Sushi: {line: restaurant, share: 3, basket: 32, traits: {refined: 0.8, healthy: 0.4, adventurous: 0.4}, hours: [0.05, 1, 0.8, 1.3, 0.4],
      also: [Noodles, Salads], next: [Noodles, Burgers], names: [Sushi, Sushi Bar, Maki House],
      goods: [nigiri, maki rolls, sashimi, miso soup]}
    Kebab: {line: restaurant, share: 3, basket: 16, traits: {indulgent: 0.8, refined: -0.7}, hours: [0.05, 0.9, 1, 1, 2.5],
      also: [Pizza, Chicken], next: [Salads, Coffee], names: [Kebab, Grill, Shawarma],
      goods: [doner wraps, shawarma, falafel, mixed grills]}
    Chicken: {line: restaurant, share: 2, basket: 20, traits: {indulgent: 0.8, family: 0.4}, hours: [0.05, 0.9, 1, 1.2, 1.5],
      also: [Burgers, Ice cream], next: [Salads, Pasta], names: [Wings, Chicken Shack, Rotisserie],
      goods: [fried chicken, hot wings, chicken tenders, coleslaw]}
    Thai: {line: restaurant, share: 2, basket: 25, traits: {adventurous: 1, healthy: 0.2}, hours: [0.05, 1.1, 0.7, 1.3, 0.4],
      also: [Noodles, Vegan], next: [Indian, Pizza], names: [Thai Kitchen, Lemongrass, Thai Wok],
      goods: [pad thai, green curry, tom yum, spring rolls]}
    Indian: {line: restaurant, share: 2, basket: 28, traits: {adventurous: 0.9, family: 0.3}, hours: [0.05, 0.9, 0.6, 1.5, 0.5],
      also: [Vegan, Chicken], next: [Thai, Sandwiches], names: [Tandoori, Curry House, Masala],
      goods: [butter chicken, biryani, dal, naan]}
    Noodles: {line: restaurant, share: 2, basket: 21, traits: {adventurous: 0.8, refined: -0.2}, hours: [0.05, 1.2, 0.9, 1.1, 0.9],
      also: [Sushi, Thai], next: [Sushi, Mexican], names: [Noodle Bar, Ramen, Wok],
      goods: [ramen, hand-pulled noodles, dumplings, bao]}
    Mexican: {line: restaurant, share: 1.5, basket: 23, traits: {adventurous: 0.6, indulgent: 0.4}, hours: [0.05, 1, 0.9, 1.2, 1],
      also: [Vegan, Chicken], next: [Sushi, Ice cream], names: [Taqueria, Cantina, Burrito Bar],
      goods: [tacos, burritos, quesadillas, nachos]}
    Pasta: {line: restaurant, share: 1.5, basket: 27, traits: {refined: 0.7, family: 0.5}, hours: [0.05, 0.9, 0.6, 1.5, 0.3],
      also: [Pizza, Desserts], next: [Desserts, Indian], names: [Trattoria, Pasta Bar, Osteria],
      goods: [fresh pasta, lasagne, risotto, antipasti]}
    Salads: {line: restaurant, share: 2, basket: 17, traits: {healthy: 1.1, indulgent: -0.4}, hours: [0.4, 2, 0.9, 0.6, 0.1],
      also: [Vegan, Sandwiches], next: [Burgers, Pizza], names: [Salad Bar, Greens, Bowls],
      goods: [salad bowls, poke, grain bowls, cold-pressed juice]}
    Vegan: {line: restaurant, share: 1, basket: 21, traits: {healthy: 1.2, adventurous: 0.4}, hours: [0.4, 1.3, 0.9, 1, 0.2],
      also: [Salads, Burgers], next: [Salads, Organic], names: [Plant Kitchen, Roots, Vegan Deli],
      goods: [tofu bowls, seitan wraps, lentil stew, raw cakes]}
    Sandwiches: {line: cafe, share: 1.5, basket: 14, traits: {refined: -0.2, family: -0.5}, hours: [3, 1.8, 1, 0.3, 0.3],
      also: [Coffee, Salads], next: [Coffee, Pasta], names: [Deli, Subs, Bagels],
      goods: [sandwiches, bagels, toasties, soup]}
    Coffee: {line: cafe, share: 1.5, basket: 12, traits: {sweet: 0.5, refined: 0.5}, hours: [6, 0.7, 1.8, 0.2, 0.1],
      also: [Desserts, Sandwiches, Ice cream], next: [Sandwiches], names: [Coffee, Roastery, Espresso Bar],
      goods: [espresso, flat whites, croissants, porridge]}
    Desserts: {line: dessert, share: 1, basket: 15, traits: {sweet: 1.2, refined: 0.2}, hours: [1, 0.4, 2.2, 0.7, 1.2],
      also: [Coffee, Ice cream], next: [Salads], names: [Patisserie, Cakes, Doughnuts],
      goods: [cheesecake, doughnuts, waffles, cinnamon buns]}
    Ice cream: {line: dessert, share: 1, basket: 13, traits: {sweet: 1.1, family: 0.4}, hours: [0.1, 0.3, 2, 0.9, 1.6],
      also: [Desserts, Coffee], next: [Salads], names: [Gelato, Creamery, Scoops],
      goods: [gelato, sorbet, sundaes, milkshakes]}
  retail:
    Groceries: {line: grocery, share: 5, basket: 48, traits: {family: 0.8}, hours: [1.3, 1, 1.2, 1, 0.5],
      also: [Snacks, Drinks, Household, Bread], next: [Pharmacy, Bread], names: [Market, Supermarket, Grocer],
      goods: [fruit and vegetables, dairy, pantry staples, frozen food]}
    Snacks: {line: convenience, share: 3, basket: 16, traits: {indulgent: 0.8, sweet: 0.6}, hours: [0.4, 0.7, 1, 1.2, 3],
      also: [Drinks, Groceries], next: [Groceries, Salads], names: [Kiosk, Corner Shop, Express],
      goods: [crisps, sweets, soft drinks, chocolate]}
    Organic: {line: grocery, share: 1.5, basket: 42, traits: {healthy: 1.1, refined: 0.5}, hours: [1.3, 1.1, 1.2, 0.8, 0.2],
      also: [Groceries, Bread, Beauty], next: [Bread, Vegan], names: [Organics, Farm Shop, Wholefoods],
      goods: [organic produce, nuts and seeds, oat milk, local honey]}
    World foods: {line: grocery, share: 1.5, basket: 34, traits: {adventurous: 1.2}, hours: [0.8, 1, 1.3, 1, 0.3],
      also: [Snacks, Groceries], next: [Groceries, Noodles], names: [Asian Market, Bazaar, Spice Shop],
      goods: [spices, rice and noodles, kimchi, chilli sauces]}
    Bread: {line: bakery, share: 1.5, basket: 15, traits: {sweet: 0.6, refined: 0.5}, hours: [3, 1.1, 0.9, 0.3, 0.1],
      also: [Organic, Snacks], next: [Groceries], names: [Bakery, Bakehouse, Sourdough],
      goods: [sourdough, rye bread, baguettes, pastries]}
    Drinks: {line: alcohol, share: 2, basket: 33, traits: {indulgent: 0.5, refined: 0.5, family: -0.5}, hours: [0.1, 0.4, 1, 1.8, 2],
      also: [Snacks], next: [Pharmacy, Pizza, Kebab], names: [Bottle Shop, Cellar, Wines],
      goods: [craft beer, wine, cider, mixers]}
    Pharmacy: {line: pharmacy, share: 2, basket: 24, traits: {healthy: 0.4, family: 0.4}, hours: [1.6, 1.2, 1, 0.8, 0.7],
      also: [Beauty, Household], next: [Groceries, Noodles], names: [Pharmacy, Chemist, Health Store],
      goods: [pain relief, vitamins, cold remedies, baby care]}
    Beauty: {line: beauty, share: 1, basket: 36, traits: {refined: 0.9}, hours: [0.8, 1.2, 1.3, 0.9, 0.3],
      also: [Pharmacy, Flowers], next: [Flowers], names: [Beauty, Cosmetics, Skin Care],
      goods: [skin care, make-up, shampoo, perfume]}
    Flowers: {line: florist, share: 1, basket: 40, traits: {refined: 0.6, sweet: 0.4}, hours: [1.4, 1.3, 1.2, 0.6, 0.1],
      also: [Beauty], next: [Drinks, Desserts], names: [Florist, Blooms, Flower Shop],
      goods: [bouquets, roses, house plants, greeting cards]}
    Pets: {line: pets, share: 1, basket: 35, traits: {family: 1}, hours: [1, 1, 1.2, 1, 0.3],
      also: [Household], next: [Household], names: [Pet Supplies, Paws, Pet Shop],
      goods: [dog food, cat litter, treats, pet toys]}
    Household: {line: general, share: 1, basket: 30, traits: {family: 0.7, refined: -0.4}, hours: [1, 1.1, 1.3, 0.9, 0.3],
      also: [Pets, Snacks], next: [Groceries], names: [Home Store, Hardware, Essentials],
      goods: [cleaning supplies, batteries, light bulbs, kitchenware]}

# Every tag is a collection. These broader ones gather several, and stores list them as tags too.
themes:
  Fast food: [Burgers, Pizza, Kebab, Chicken, Mexican]
  Asian: [Sushi, Thai, Indian, Noodles]
  Italian: [Pizza, Pasta]
  Healthy: [Salads, Vegan, Sushi]
  Cafe: [Coffee, Sandwiches]
  Sweet treats: [Desserts, Ice cream]
  Food shopping: [Groceries, Organic, World foods, Bread]
  Night in: [Snacks, Drinks]
  Health and beauty: [Pharmacy, Beauty]
  Home and gifts: [Household, Pets, Flowers]

opening_hours:
  restaurant: ["10:30-22:00", "11:00-23:00", "Mo-Th 10:30-22:00; Fr-Sa 10:30-02:00; Su 12:00-22:00", "10:00-24:00",
    "Mo off; Tu-Su 11:00-22:30", "09:00-03:00", "Mo-Fr 10:30-14:30,16:30-22:00; Sa-Su 12:00-23:00", "24/7"]
  retail: ["07:00-23:00", "08:00-22:00", "Mo-Sa 08:00-21:00; Su 11:00-19:00", "24/7", "09:00-21:00"]
  # For stores whose main tag sells best in the morning.
  early: ["07:00-19:00", "Mo-Fr 07:00-20:00; Sa-Su 09:00-18:00", "07:30-21:00"]

name_words: [Amber, Anchor, Aurora, Birch, Blue Door, Bridge, Cedar, Central, Clover, Comet, Copper, Corner, Crown, Ember,
  Fern, Garden, Golden, Granite, Harbour, Hilltop, Ivy, Juniper, Lantern, Lighthouse, Little, Lucky, Maple, Meadow,
  Midtown, Mill, Moonlight, North Star, Old Town, Olive, Orchard, Parkside, Pine, Red Brick, Riverside, Rowan, Silver,
  Station, Summit, Sunny, Tower, Union, Urban, Velvet, West End, Willow]
price_words: [Low-priced, Everyday, Quality, Premium]

# Latitude and longitude of each country's first city. The others are laid out on a grid beside it.
centres: {ALB: [41.33, 19.82], AUT: [48.21, 16.37], AZE: [40.41, 49.87], BGR: [42.70, 23.32], CYP: [35.17, 33.36],
  CZE: [50.08, 14.44], DEU: [52.52, 13.40], DNK: [55.68, 12.55], EST: [59.42, 24.75], FIN: [60.20, 24.94],
  GEO: [41.72, 44.79], GRC: [37.98, 23.73], HRV: [45.81, 15.98], HUN: [47.50, 19.04], ISL: [64.13, -21.88],
  ISR: [32.08, 34.80], JPN: [35.68, 139.69], KAZ: [43.24, 76.89], LTU: [54.69, 25.28], LUX: [49.61, 6.13],
  LVA: [56.95, 24.11], MLT: [35.89, 14.46], NOR: [59.92, 10.75], POL: [52.23, 21.01], ROU: [44.43, 26.10],
  SRB: [44.79, 20.45], SVK: [48.15, 17.11], SVN: [46.06, 14.51], SWE: [59.33, 18.07], UZB: [41.30, 69.24]}
